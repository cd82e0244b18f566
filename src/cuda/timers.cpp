#include "cuda/timers.hpp"

#include <optional>
#include <utility>

namespace rankmeter::detail::cuda {

class Timers::Running final : public DeviceTimer {
 public:
  Running(std::shared_ptr<Timers> owner, Timing timing, cudaStream_t stream)
      : owner_(std::move(owner)), timing_(std::move(timing)), stream_(stream) {}

  void stop() override {
    const Scope scope(owner_->context_);
    std::optional<Timing> timing = std::exchange(timing_, std::nullopt);
    if (!timing) return;
    refuse_capture(stream_, "stop a timer");  // An event in a graph must never be queried.
    timing->end.record(stream_);
    const std::lock_guard lock(owner_->mutex_);
    owner_->stopped_.push_back(std::move(*timing));
  }

 private:
  std::shared_ptr<Timers> owner_;
  std::optional<Timing> timing_;
  cudaStream_t stream_;
};

std::unique_ptr<DeviceTimer> Timers::start(Slot slot, cudaStream_t stream) {
  const Scope scope(context_);
  const std::lock_guard lock(mutex_);
  if (spare_.empty()) spare_.emplace_back();
  Timing timing = std::move(spare_.back());
  spare_.pop_back();
  timing.slot = slot;
  try {
    timing.begin.record(stream);
  } catch (const CudaError& error) {
    if (error.code != cudaErrorInvalidResourceHandle) throw;
    return nullptr;
  }
  return std::make_unique<Running>(shared_from_this(), std::move(timing), stream);
}

std::size_t Timers::unfinished() {
  const std::lock_guard lock(mutex_);
  return stopped_.size();
}

std::vector<DeviceTime> Timers::finished() {
  const std::lock_guard lock(mutex_);
  if (stopped_.empty()) return {};
  const Scope scope(context_);
  std::vector<DeviceTime> times;
  for (Timing& timing : std::exchange(stopped_, {})) {
    if (!timing.end.done()) {
      stopped_.push_back(std::move(timing));
      continue;
    }
    float milliseconds = 0;
    expect(cudaEventElapsedTime(&milliseconds, timing.begin.get(), timing.end.get()),
           "read a timer");
    times.push_back({timing.slot, milliseconds / 1e3});
    spare_.push_back(std::move(timing));
  }
  return times;
}

}  // namespace rankmeter::detail::cuda
