// Owners of CUDA's resources. They are made inside a `Scope`, and any thread may drop them. That
// never throws, since at the end of a process the runtime may already be unloading.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>

#include "cuda/api/context.hpp"

namespace rankmeter::detail::cuda {

template <auto release>
struct Releaser {
  template <typename T>
  void operator()(T* resource) const noexcept {
    const Scope scope(context);
    if (release(resource) != cudaSuccess) cudaGetLastError();
  }

  CUctx_st* context = current_context();
};

/// Allocating and freeing memory may wait for the device.
template <typename T>
using DeviceMemory = std::unique_ptr<T, Releaser<cudaFree>>;
using PinnedMemory = std::unique_ptr<std::byte, Releaser<cudaFreeHost>>;
using OwnedStream = std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>>;

template <typename T>
DeviceMemory<T> allocate_device(std::size_t count) {
  void* memory = nullptr;
  expect(cudaMalloc(&memory, count * sizeof(T)), "allocate device memory");
  return DeviceMemory<T>(static_cast<T*>(memory));
}

PinnedMemory allocate_pinned(std::size_t bytes, unsigned flags = cudaHostAllocDefault);

/// One that does not synchronise with the legacy default stream.
OwnedStream make_stream();

/// Whether work queued on `stream` now would go into a graph, or break one's capture.
bool is_capturing(cudaStream_t stream);
/// Throws `std::logic_error` if it would. `what` completes "cannot …".
void refuse_capture(cudaStream_t stream, const char* what);

class Event {
 public:
  explicit Event(unsigned flags = cudaEventDisableTiming);

  [[nodiscard]] cudaEvent_t get() const { return event_.get(); }

  void record(cudaStream_t stream);
  /// What is queued on `stream` from now on follows the latest record. The host does not wait.
  void precede(cudaStream_t stream) const;
  /// Whether the work before the latest record has ended. Throws if the device has failed.
  [[nodiscard]] bool done() const;

 private:
  std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>> event_;
};

}  // namespace rankmeter::detail::cuda
