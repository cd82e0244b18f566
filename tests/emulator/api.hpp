// What every emulated call shares. One lock guards all of the emulator's state.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "emulator/emulator.hpp"

namespace rankmeter::emulator {

inline constexpr int max_devices = 8;
/// As reported, and not enforced. torch reserves that many addresses for each expandable segment.
inline constexpr std::size_t memory_bytes = std::size_t{512} << 20U;

/// State that is never destroyed, since CUDA may be called while the process exits.
template <typename T>
T& immortal() {
  static T* const state = new T;
  return *state;
}

std::mutex& big_lock();

/// Gives the lock to other threads for a moment.
void pause_unlocked();

/// Ends the process for a bug that hardware would punish with a hang or with wrong data. An error
/// code would not do: the product survives those, and the test might pass.
[[noreturn]] void fail(const std::string& message);

/// Ends the enclosing `call` with `error`, unless the condition holds.
void require(bool condition, cudaError_t error = cudaErrorInvalidValue);

/// Runs a CUDA call's body under the lock, and keeps its error for cudaGetLastError. The first
/// makes the current device's context, as most calls do.
cudaError_t call(const std::function<void()>& body);
cudaError_t call_without_context(const std::function<void()>& body);

/// The same for the driver, whose calls initialise nothing and need cuInit or the runtime first.
CUresult driver_call(const std::function<void()>& body);

/// Marks a thread that runs a host function, where CUDA may not be called.
void forbid_calls_on_this_thread();

// These need the lock.
int current_device();
void make_context();
bool driver_is_initialised();
void require_healthy_driver();
void count(std::int64_t Counters::* counter, std::int64_t amount = 1);
Resources& held();

}  // namespace rankmeter::emulator
