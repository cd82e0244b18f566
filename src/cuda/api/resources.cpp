#include "cuda/api/resources.hpp"

#include <fmt/format.h>

#include <stdexcept>

namespace rankmeter::detail::cuda {

PinnedMemory allocate_pinned(std::size_t bytes, unsigned flags) {
  void* memory = nullptr;
  expect(cudaHostAlloc(&memory, bytes, flags), "allocate pinned memory");
  return PinnedMemory(static_cast<std::byte*>(memory));
}

OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  expect(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return OwnedStream(stream);
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  const cudaError_t result = cudaStreamIsCapturing(stream, &status);
  if (result == cudaErrorStreamCaptureImplicit) {  // The legacy stream, beside a capturing one.
    cudaGetLastError();
    return true;
  }
  expect(result, "query a stream");
  return status != cudaStreamCaptureStatusNone;
}

void refuse_capture(cudaStream_t stream, const char* what) {
  if (!is_capturing(stream)) return;
  throw std::logic_error(fmt::format(
      "cannot {} while a CUDA graph is being captured; do it before or after the capture", what));
}

Event::Event(unsigned flags) {
  cudaEvent_t event = nullptr;
  expect(cudaEventCreateWithFlags(&event, flags), "create an event");
  event_.reset(event);
}

void Event::record(cudaStream_t stream) {
  expect(cudaEventRecord(get(), stream), "record an event");
}

void Event::precede(cudaStream_t stream) const {
  expect(cudaStreamWaitEvent(stream, get(), 0), "order a stream");
}

bool Event::done() const {
  const cudaError_t result = cudaEventQuery(get());
  if (result == cudaErrorNotReady) return false;
  expect(result, "run the logger's work");
  return true;
}

}  // namespace rankmeter::detail::cuda
