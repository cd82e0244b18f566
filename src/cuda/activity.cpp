#include "cuda/activity.hpp"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

namespace rankmeter::detail::cuda {
namespace {

constexpr std::chrono::milliseconds patience(500);

bool arrives(const std::shared_future<bool>& answer, std::chrono::milliseconds within) {
  return answer.wait_for(within) == std::future_status::ready;
}

/// Work that ends in a moment holds nobody up.
bool lingers(const Event* event) {
  if (event->done()) return false;
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return !event->done();
}

}  // namespace

Activity::Activity(std::vector<const Event*> events) : events_(std::move(events)) {
  events_.push_back(&mark_);
}

void Activity::mark(cudaStream_t stream) noexcept {
  // A step may name another device's stream, which is no reason to give this one up.
  if (cudaEventRecord(mark_.get(), stream) != cudaSuccess) cudaGetLastError();
}

// While another thread waits for the device inside the driver, as in `cudaFree`, any call may be
// held up with it. So a thread of its own asks, and no answer means that the device is busy.
bool Activity::busy() {
  std::shared_future<bool> answer;
  try {
    const Lock lock(mutex_);
    if (!answer_.valid() || arrives(answer_, {})) {
      answer_ = std::async(std::launch::async, &Activity::ask, this);
    }
    answer = answer_;
  } catch (const std::system_error&) {
    return false;  // There is no thread to be had.
  }
  return !arrives(answer, patience) || answer.get();
}

bool Activity::ask() const {
  const Scope scope(context_);
  try {
    return std::ranges::any_of(events_, lingers);
  } catch (const CudaError&) {
    return false;
  }
}

}  // namespace rankmeter::detail::cuda
