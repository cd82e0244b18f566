// `Device` for CUDA: the locking, the choice of stream, and teardown.
#include "cuda/open_device.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "cuda/discovery.hpp"
#include "cuda/driver.hpp"
#include "cuda/self_check.hpp"
#include "cuda/timers.hpp"
#include "cuda/window.hpp"

namespace rankmeter::detail {
namespace cuda {
namespace {

constexpr std::size_t window_arena_bytes = 4 << 20;
constexpr std::size_t copy_arena_bytes = 1 << 20;  // 83 histograms
/// Room beyond the windows in flight, for one being queued and one being read.
constexpr std::size_t spare_windows = 2;

int multiprocessors(int device) {
  int count = 0;
  expect(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device), "query the GPU");
  return count;
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const Context& context)
      : context_(context),
        own_stream_(make_stream()),
        windows_(std::make_shared<Staging>(context, window_arena_bytes)),
        copies_(std::make_shared<Staging>(context, copy_arena_bytes)),
        timers_(std::make_shared<Timers>(context)),
        nccl_(std::make_shared<Nccl>(context)),
        accumulator_(
            std::make_unique<Accumulator>(multiprocessors(context.index()), own_stream_.get())) {
    check_kernels(*accumulator_, *copies_, own_stream_.get());
  }

  ~CudaDevice() override {
    nccl_->abort();
    Accumulator* accumulator = accumulator_.release();
    // A graph may be replayed after the logger is gone, so what it writes to is never freed.
    if (accumulator->captured()) return;
    context_.run_or_abandon([accumulator] {
      accumulator->synchronize();
      delete accumulator;
    });
  }

  [[nodiscard]] int index() const override { return context_.index(); }
  std::future<void> synchronize() override { return context_.synchronize(); }

  std::optional<std::string> connect_nccl(Peers& peers, Seconds timeout) override {
    const Access access(*this);
    return nccl_->connect(peers, timeout, *windows_, own_stream_.get());
  }

  void abort_nccl() noexcept override { nccl_->abort(); }

  void reserve(Slot slots) override {
    const Scope scope(context_);
    if (slots > accumulator_->capacity()) {  // The lock may be held by a launch that waits.
      const std::lock_guard lock(mutex_);
      accumulator_->reserve(slots);
    }
    windows_->reserve((nccl_window_limit + spare_windows) * window_bytes(slots, true));
  }

  bool capturing(std::optional<Stream> stream) override {
    const InContext entered(context_);
    return is_capturing(stream.value_or(last_stream_));
  }

  void forget_streams() override {
    const Access access(*this);
    // Events order all other writes, but only the caller's stream follows a graph's replays.
    if (!accumulator_->captured()) last_stream_ = own_stream_.get();
  }

  void write(std::span<const DeviceWrite> writes) override {
    if (writes.empty()) return;
    const InContext entered(context_);
    const std::lock_guard lock(mutex_);
    accumulator_->write(writes);
    last_stream_ = stream_of(writes.back());
  }

  void reset(Slot slot) override {
    const Access access(*this);
    refuse_capture(last_stream_, "reset a meter");
    accumulator_->reset(slot, last_stream_);
  }

  void step(Stamp next, std::optional<Stream> stream) override {
    const Access access(*this);
    // The replays run there, and the stream that captured them may be gone by the close.
    if (stream) last_stream_ = *stream;
    // Until there is a graph nothing reads the stamp, and its capture brings the current one.
    if (accumulator_->captured() && !is_capturing(last_stream_))
      accumulator_->step(next, last_stream_);
  }

  [[nodiscard]] std::size_t window_limit(Slot slots) const override {
    const std::size_t fitting = window_arena_bytes / window_bytes(slots, false);
    return std::clamp(fitting, nccl_window_limit + spare_windows,
                      host_window_limit + spare_windows) -
           spare_windows;
  }

  DeviceWindow flush(const DeviceFlush& request) override {
    const Access access(*this);
    cudaStream_t stream = request.stream.value_or(last_stream_);
    refuse_capture(stream, "flush");
    accumulator_->reserve(request.end);
    // NCCL launches from a helper thread, to which cudaStreamPerThread means another stream.
    cudaStream_t used = request.nccl && stream == cudaStreamPerThread ? own_stream_.get() : stream;
    accumulator_->order(stream, used);
    DeviceWindow window = end_window(request, used, *accumulator_, *windows_, *nccl_);
    accumulator_->order(used, stream);
    return window;
  }

  std::unique_ptr<Pending<Bins>> histogram(const View& values) override {
    const Access access(*this);
    Transfer transfer = copies_->lend(sizeof(Bins), values.stream);
    accumulator_->histogram(values, transfer.device<Bins>());
    transfer.download(sizeof(Bins));
    return std::make_unique<Download<Bins>>(
        std::move(transfer), [](const Transfer& done) { return *done.host<Bins>(); });
  }

  std::unique_ptr<Pending<std::vector<std::byte>>> snapshot(const View& values) override {
    const Access access(*this);
    const std::size_t bytes = static_cast<std::size_t>(values.size()) * size_of(values.dtype);
    Transfer transfer = copies_->lend(bytes, values.stream);
    accumulator_->gather(values, transfer.device<std::byte>());
    transfer.download(bytes);
    return std::make_unique<Download<std::vector<std::byte>>>(
        std::move(transfer), [bytes](const Transfer& done) {
          return std::vector(done.host<std::byte>(), done.host<std::byte>(bytes));
        });
  }

  std::unique_ptr<DeviceTimer> start_timer(Slot slot, Stream stream) override {
    return timers_->start(slot, stream);
  }

  std::vector<DeviceTime> finished_timers() override { return timers_->finished(); }
  std::size_t unfinished_timers() override { return timers_->unfinished(); }

  GpuMemory memory() override {
    const Scope scope(context_);
    std::size_t free = 0;
    std::size_t total = 0;
    expect(cudaMemGetInfo(&free, &total), "query the GPU's memory");
    return {.used_bytes = static_cast<std::int64_t>(total - free)};
  }

 private:
  /// Held for any use of the accumulator but a write, which makes do with less.
  struct Access {
    explicit Access(CudaDevice& device) : scope(device.context_), lock(device.mutex_) {}

    Scope scope;
    std::lock_guard<std::mutex> lock;
  };

  Context context_;
  OwnedStream own_stream_;
  std::shared_ptr<Staging> windows_;  // Apart, so that histograms never make a flush allocate.
  std::shared_ptr<Staging> copies_;
  std::shared_ptr<Timers> timers_;
  std::shared_ptr<Nccl> nccl_;

  std::mutex mutex_;
  std::unique_ptr<Accumulator> accumulator_;
  std::atomic<cudaStream_t> last_stream_ = nullptr;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Device> open_cuda_device(std::optional<int> index) {
  if (!index) index = cuda::initialised_device();
  if (!index) return nullptr;
  try {
    const cuda::Context context(*index);
    const cuda::Scope scope(context);
    return std::make_unique<cuda::CudaDevice>(context);
  } catch (const cuda::CudaError& error) {
    if (const auto cause = cuda::explain_unusable(error.code, *index)) throw UnusableDevice(*cause);
    if (error.code == cudaErrorMemoryAllocation) throw FullDevice(error.what());
    throw;
  }
}

bool is_cuda_capturing(Stream stream) {
  try {
    return cuda::current_context() != nullptr && cuda::is_capturing(stream);
  } catch (const cuda::CudaError&) {
    return false;  // The next attempt to open the device reports it.
  }
}

void ignore_cuda_captures() {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (const cuda::Driver* calls = cuda::loaded_driver()) calls->exchange_capture_mode(&mode);
}

}  // namespace rankmeter::detail
