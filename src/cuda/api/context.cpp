#include "cuda/api/context.hpp"

#include <fmt/format.h>

#include <chrono>
#include <thread>

#include "cuda/api/driver.hpp"

namespace rankmeter::detail::cuda {

void expect(cudaError_t result, const char* what) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // Or the trainer's next check would take our error for its own.
  throw CudaError(result, fmt::format("CUDA failed to {}: {}", what, cudaGetErrorString(result)));
}

CUctx_st* current_context() {
  CUcontext current = nullptr;
  driver().get_current(&current);
  return current;
}

Context::Context(int index) : index_(index) {
  int count = 0;
  expect(cudaGetDeviceCount(&count), "find a GPU");
  if (index < 0 || index >= count) {
    throw std::runtime_error(
        fmt::format("there is no CUDA device {}: this process sees {}", index, count));
  }
  if (const CUresult result = driver().retain_primary(&handle_, index); result != CUDA_SUCCESS) {
    throw std::runtime_error(fmt::format("CUDA failed to open device {}: driver error {}", index,
                                         static_cast<int>(result)));
  }
}

std::pair<std::thread, std::future<void>> Context::start(std::function<void()> work) const {
  std::packaged_task<void()> task([context = *this, work = std::move(work)] {
    const Scope scope(context);
    work();
  });
  std::future<void> done = task.get_future();
  return {std::thread(std::move(task)), std::move(done)};
}

void Context::run_or_abandon(std::function<void()> work) const noexcept {
  constexpr std::chrono::seconds grace(5);
  try {
    auto [thread, done] = start(std::move(work));
    if (done.wait_for(grace) == std::future_status::ready) {
      thread.join();
    } else {
      thread.detach();
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): no thread, so it is abandoned
  }
}

std::future<void> Context::synchronize() const {
  auto [thread, done] = start([] { expect(cudaDeviceSynchronize(), "finish earlier work"); });
  thread.detach();
  return std::move(done);
}

// A failure here means that the device has failed, which the calls in the scope then report.
InContext::InContext(CUctx_st* context) noexcept
    : previous_(current_context()), swapped_(previous_ != context) {
  if (swapped_) driver().set_current(context);
}

InContext::~InContext() {
  if (swapped_) driver().set_current(previous_);
}

}  // namespace rankmeter::detail::cuda
