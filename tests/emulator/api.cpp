#include "emulator/api.hpp"

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

namespace rankmeter::emulator {
namespace {

struct Refusal {
  cudaError_t error;
};

struct State {
  std::mutex lock;
  Counters counters;
  Resources resources;
};

thread_local Counters own_counters;
thread_local std::int64_t own_calls = 0;
thread_local bool calls_forbidden = false;
thread_local cudaError_t last_error = cudaSuccess;

#define RANKMETER_NAMED(error) \
  std::pair { error, #error }
constexpr std::array error_names{
    RANKMETER_NAMED(cudaSuccess),
    RANKMETER_NAMED(cudaErrorInvalidValue),
    RANKMETER_NAMED(cudaErrorMemoryAllocation),
    RANKMETER_NAMED(cudaErrorInvalidConfiguration),
    RANKMETER_NAMED(cudaErrorInsufficientDriver),
    RANKMETER_NAMED(cudaErrorInvalidDevice),
    RANKMETER_NAMED(cudaErrorNoKernelImageForDevice),
    RANKMETER_NAMED(cudaErrorNotSupported),
    RANKMETER_NAMED(cudaErrorInvalidResourceHandle),
    RANKMETER_NAMED(cudaErrorIllegalState),
    RANKMETER_NAMED(cudaErrorNotReady),
    RANKMETER_NAMED(cudaErrorIllegalAddress),
    RANKMETER_NAMED(cudaErrorLaunchFailure),
    RANKMETER_NAMED(cudaErrorStreamCaptureUnsupported),
    RANKMETER_NAMED(cudaErrorStreamCaptureInvalidated),
    RANKMETER_NAMED(cudaErrorStreamCaptureMerge),
    RANKMETER_NAMED(cudaErrorStreamCaptureUnmatched),
    RANKMETER_NAMED(cudaErrorStreamCaptureUnjoined),
    RANKMETER_NAMED(cudaErrorStreamCaptureIsolation),
    RANKMETER_NAMED(cudaErrorStreamCaptureImplicit),
    RANKMETER_NAMED(cudaErrorStreamCaptureWrongThread),
    RANKMETER_NAMED(cudaErrorCapturedEvent),
};

}  // namespace

std::mutex& big_lock() { return immortal<State>().lock; }

void pause_unlocked() {
  big_lock().unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  big_lock().lock();
}

void fail(const std::string& message) {
  std::fputs(("emulator: " + message + "\n").c_str(), stderr);
  std::abort();
}

void require(bool condition, cudaError_t error) {
  if (!condition) throw Refusal{error};
}

cudaError_t call_without_context(const std::function<void()>& body) {
  if (calls_forbidden) fail("a host function called CUDA");
  ++own_calls;
  const std::lock_guard lock(big_lock());
  try {
    require_healthy_driver();
    body();
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    if (refusal.error != cudaErrorNotReady) last_error = refusal.error;
    return refusal.error;
  }
}

cudaError_t call(const std::function<void()>& body) {
  return call_without_context([&] {
    make_context();
    body();
  });
}

CUresult driver_call(const std::function<void()>& body) {
  ++own_calls;
  const std::lock_guard lock(big_lock());
  if (!driver_is_initialised()) return CUDA_ERROR_NOT_INITIALIZED;
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return static_cast<CUresult>(refusal.error);  // The two number their errors alike.
  }
}

void forbid_calls_on_this_thread() { calls_forbidden = true; }

void count(std::int64_t Counters::* counter, std::int64_t amount) {
  immortal<State>().counters.*counter += amount;
  own_counters.*counter += amount;
}

Resources& held() { return immortal<State>().resources; }

Counters operator-(const Counters& after, const Counters& before) {
  Counters change = after;
  for (const auto counter :
       {&Counters::launches, &Counters::copies, &Counters::collectives, &Counters::all_reduces,
        &Counters::reduced_bytes, &Counters::allocations, &Counters::kernel_loads,
        &Counters::blocking_calls, &Counters::nccl_aborts, &Counters::full_queues}) {
    change.*counter -= before.*counter;
  }
  return change;
}

Counters counters() {
  const std::lock_guard lock(big_lock());
  return immortal<State>().counters;
}

Counters thread_counters() { return own_counters; }

std::int64_t thread_calls() { return own_calls; }

Resources resources() {
  const std::lock_guard lock(big_lock());
  return held();
}

}  // namespace rankmeter::emulator

using namespace rankmeter::emulator;

cudaError_t cudaPeekAtLastError() {
  ++own_calls;
  return last_error;
}

cudaError_t cudaGetLastError() {
  ++own_calls;
  return std::exchange(last_error, cudaSuccess);
}

const char* cudaGetErrorName(cudaError_t error) {
  for (const auto& [known, name] : error_names) {
    if (known == error) return name;
  }
  return "cudaErrorUnknown";
}

const char* cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }
