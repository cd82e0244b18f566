// Timings of the work on a stream, with CUDA events, and the driver's figure for memory.
#pragma once

#include <memory>
#include <vector>

#include "base/locks.hpp"
#include "cuda/api/resources.hpp"
#include "meters/device.hpp"

namespace rankmeter::detail::cuda {

/// Thread-safe. It lives until its last timer is gone.
class Monitor final : public DeviceMonitor, public std::enable_shared_from_this<Monitor> {
 public:
  explicit Monitor(const Context& context) : context_(context) {}

  std::unique_ptr<DeviceTimer> start_timer(Slot slot, Stream stream) override;
  std::vector<DeviceTime> finished_timers() override;
  std::size_t unfinished_timers() override;
  GpuMemory memory() override;

 private:
  class Running;
  struct TimerEvents {
    Slot slot = 0;
    Event begin{cudaEventDefault};
    Event end{cudaEventDefault};
  };

  Context context_;
  Mutex mutex_;
  std::vector<TimerEvents> stopped_ RANKMETER_GUARDED_BY(mutex_);
  std::vector<TimerEvents> spare_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail::cuda
