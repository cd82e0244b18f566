#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "base/worker.hpp"
#include "delivery/sink_group.hpp"
#include "incidents/trail.hpp"
#include "meters/device_link.hpp"

namespace rankmeter::detail {

inline constexpr std::size_t max_text_bytes = std::size_t{16} << 20U;
/// Scalars and images whose copy from the device has not arrived.
inline constexpr std::size_t max_waiting_snapshots = 4096;

/// What goes straight to the primary's sinks, with no window: scalars, images, text and
/// hyperparameters. Every rank checks them, so that misuse throws on all alike. Thread-safe.
class DirectOutput {
 public:
  struct Parts {
    int rank;
    int world_size;
    int global_rank;
    const Clock& clock;
    const WaitLimit& device_limit;
    SinkGroup& sinks;
    DeviceLink& device;
    Diagnostics& diagnostics;
    const Trail& trail;
  };
  explicit DirectOutput(Parts parts) : parts_(parts) {}

  void scalar(std::string_view name, const Value& value, std::int64_t step);
  void image(std::string_view name, const Value& pixels, std::int64_t step);
  void text(std::string_view name, std::string_view text, std::int64_t step);
  void hparams(const HParams& values);

  /// Something is being logged at `step`. If that is not the training step, says where training is,
  /// so that a resume can go by that.
  std::optional<Moment> place(std::int64_t step);

  /// Waits for the copies from the device.
  void drain(SteadyTime deadline) { snapshots_.wait_below(1, deadline); }
  void close() { snapshots_.stop(); }

 private:
  /// Calls `use` with the elements in host memory: now, or later on another thread.
  void on_host(std::string_view name, const View& view, std::function<void(const View&)> use);
  void send_scalar(Scalar scalar, std::optional<Moment> moment, std::string note) const;
  void drop(std::string_view name, std::string_view reason) const;

  Parts parts_;
  std::atomic<bool> has_own_axis_ = false;
  Worker snapshots_{"rankmeter-copy"};
};

}  // namespace rankmeter::detail
