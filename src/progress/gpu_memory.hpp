#pragma once

#include <functional>
#include <future>
#include <memory>

#include "base/diagnostics.hpp"
#include "base/worker.hpp"
#include "meters/device_link.hpp"
#include "rankmeter/options.hpp"

namespace rankmeter::detail {

/// Finds the GPU's memory use: from the user's callback, or else from the framework's allocator, or
/// else from the driver. The first two are not our code, so they run on a thread of their own,
/// where they can throw or hang and harm nobody. For one thread at a time.
class GpuMemoryProbe {
 public:
  GpuMemoryProbe(const Options& options, const DeviceBackend& backend, DeviceLink& device,
                 std::shared_ptr<Diagnostics> diagnostics);
  /// Lets go of the callback, and leaves one that hangs behind.
  ~GpuMemoryProbe();

  /// Empty if there is no GPU, or no answer came in time.
  GpuMemory read();

 private:
  /// Empty if the call fails or is late, or an earlier one has still not ended.
  GpuMemory ask_allocator(int device);
  [[nodiscard]] bool answered_by(SteadyTime deadline) const;

  DeviceLink& device_;
  std::shared_ptr<Diagnostics> diagnostics_;
  bool users_figures_;
  Seconds timeout_;
  void (*ignore_captures_)();
  std::shared_ptr<const std::function<GpuMemory(int)>> allocator_;  // Null if there is none.
  SteadyTime asked_;
  std::future<GpuMemory> answer_;
  Worker worker_{"rankmeter-mem"};
};

}  // namespace rankmeter::detail
