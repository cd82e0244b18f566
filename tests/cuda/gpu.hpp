// What the CUDA tests share. All of it works on the real runtime as well as on the emulator.
#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <vector>

#include "cuda/api/resources.hpp"
#include "meters/device.hpp"
#include "rankmeter/rankmeter.hpp"

namespace rankmeter::testing {

using detail::cuda::make_stream;
using detail::cuda::OwnedStream;

inline void must(cudaError_t result) { detail::cuda::expect(result, "do what a test asked"); }

/// Elements in device memory. Freeing them waits for the device.
template <typename T>
class Tensor {
 public:
  explicit Tensor(const std::vector<T>& values)
      : size_(values.size()), memory_(detail::cuda::allocate_device<T>(size_)) {
    const OwnedStream stream = make_stream();
    must(cudaMemcpyAsync(data(), values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice,
                         stream.get()));
    must(cudaStreamSynchronize(stream.get()));
  }
  Tensor(std::initializer_list<T> values) : Tensor(std::vector<T>(values)) {}

  [[nodiscard]] T* data() const { return memory_.get(); }
  [[nodiscard]] View all(Stream stream) const { return device_view(data(), size_, stream); }
  [[nodiscard]] View at(std::size_t i, Stream stream) const {
    return device_view(data() + i, 1, stream);
  }

  /// Sets element `to` to element `from`, in stream order, as a trainer's kernel would.
  void assign(std::size_t to, std::size_t from, Stream stream) const {
    must(cudaMemcpyAsync(data() + to, data() + from, sizeof(T), cudaMemcpyDeviceToDevice, stream));
  }
  void zero(Stream stream) const { must(cudaMemsetAsync(data(), 0, size_ * sizeof(T), stream)); }

 private:
  std::size_t size_;
  detail::cuda::DeviceMemory<T> memory_;
};

/// What `work` queues on `stream`, captured in the global mode, which is torch's default.
class Graph {
 public:
  Graph(Stream stream, const std::function<void()>& work) {
    must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work();
    cudaGraph_t graph = nullptr;
    must(cudaStreamEndCapture(stream, &graph));
    cudaGraphExec_t executable = nullptr;
    must(cudaGraphInstantiate(&executable, graph, 0));
    executable_.reset(executable);
    must(cudaGraphDestroy(graph));
  }

  void replay(Stream stream) const { must(cudaGraphLaunch(executable_.get(), stream)); }

 private:
  std::unique_ptr<CUgraphExec_st, detail::cuda::Releaser<cudaGraphExecDestroy>> executable_;
};

template <typename T>
T result_of(const std::unique_ptr<detail::Pending<T>>& pending) {
  while (!pending->wait(std::chrono::microseconds(100))) {
  }
  return pending->take();
}

/// The message of the `Error` that `action` throws, or nothing.
template <typename Error>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace rankmeter::testing
