// Which GPU a thread's CUDA calls go to.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <future>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

struct CUctx_st;

namespace rankmeter::detail::cuda {

struct CudaError : std::runtime_error {
  CudaError(cudaError_t result, const std::string& text) : runtime_error(text), code(result) {}

  cudaError_t code;
};

/// Throws `CudaError` unless `result` is a success. `what` is what was being done.
void expect(cudaError_t result, const char* what);

/// This thread's, or null.
CUctx_st* current_context();

/// A device's primary context, which the runtime and torch share and keep until the process ends.
class Context {
 public:
  /// Makes it if need be. Throws `std::runtime_error` if there is no such device.
  explicit Context(int index);

  [[nodiscard]] int index() const { return index_; }

  /// Runs `work` in this context, on a thread of its own, and gives it 5 s. Freeing memory and
  /// aborting NCCL wait for the whole device, on which a trainer's collective may never end.
  void run_or_abandon(std::function<void()> work) const noexcept;
  /// Ready when all that anyone has queued on the device so far has ended. It may be dropped. CUDA
  /// has no way to poll a whole device, so a thread waits for it.
  [[nodiscard]] std::future<void> synchronize() const;

 private:
  friend class InContext;

  std::pair<std::thread, std::future<void>> start(std::function<void()> work) const;

  int index_;
  CUctx_st* handle_ = nullptr;
};

/// While it lives, this thread's calls go to that context. That is enough to queue work.
///
/// It swaps contexts, not devices: a thread that has chosen none reports device 0, and to restore
/// that with `cudaSetDevice` would make a context there, of some hundreds of megabytes.
class InContext {
 public:
  explicit InContext(const Context& context) noexcept : InContext(context.handle_) {}
  explicit InContext(CUctx_st* context) noexcept;
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();

 private:
  CUctx_st* previous_;
  bool swapped_;
};

/// The same, and the calls may allocate, query and wait without breaking a graph's capture. That
/// costs two more calls.
class Scope : InContext {
 public:
  template <typename Which>
  explicit Scope(const Which& context) noexcept : InContext(context) {
    cudaThreadExchangeStreamCaptureMode(&mode_);
  }
  ~Scope() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace rankmeter::detail::cuda
