#pragma once

#include <memory>
#include <optional>

#include "core/device_link.hpp"
#include "core/memory_probe.hpp"
#include "core/outcome.hpp"
#include "core/sinks.hpp"
#include "core/slow_ranks.hpp"

namespace rankmeter::detail {

/// Tells each window's outcome to whoever should hear it. For the exchange's thread.
class Publisher {
 public:
  Publisher(Sinks& sinks, DeviceLink& device, std::shared_ptr<Diagnostics> diagnostics)
      : sinks_(sinks), device_(device), diagnostics_(std::move(diagnostics)) {}

  /// On the primary.
  void open(const Options& options, const Backends& backends);
  /// `alone` says that no other rank has seen this outcome.
  std::shared_ptr<const Report> publish(Outcome outcome, const Job& job, bool alone);
  /// Lets go of the user's callback.
  void close() {
    allocator_ = nullptr;
    probe_.reset();
  }

 private:
  GpuMemory read_gpu_memory();
  void print_own(const std::vector<Alert>& alerts) const;

  Sinks& sinks_;
  DeviceLink& device_;
  std::shared_ptr<Diagnostics> diagnostics_;
  bool users_figures_ = false;
  std::function<GpuMemory(int)> allocator_;  // Until `probe_` is first needed, and takes it.
  std::optional<MemoryProbe> probe_;
  Seconds probe_timeout_{};
  SlowRankWatch slow_ranks_;
};

}  // namespace rankmeter::detail
