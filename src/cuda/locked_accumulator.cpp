#include "cuda/locked_accumulator.hpp"

#include <algorithm>
#include <utility>

#include "cuda/histogram.hpp"
#include "cuda/self_check.hpp"
#include "cuda/ticks.hpp"

namespace rankmeter::detail::cuda {
namespace {

constexpr std::size_t window_arena_bytes = 4 << 20;
constexpr std::size_t copy_arena_bytes = 1 << 20;  // 83 histograms
/// Room beyond the windows in flight, for one being queued and one being read.
constexpr std::size_t spare_windows = 2;
/// There is always room for that many windows.
constexpr std::size_t reserved_windows = nccl_window_limit + spare_windows;

int multiprocessors(int device) {
  int count = 0;
  expect(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device), "query the GPU");
  return count;
}

}  // namespace

LockedAccumulator::LockedAccumulator(const Context& context)
    : context_(context),
      own_stream_(make_stream()),
      windows_(std::make_shared<Staging>(context, window_arena_bytes)),
      copies_(std::make_shared<Staging>(context, copy_arena_bytes)),
      accumulator_(
          std::make_unique<Accumulator>(multiprocessors(context.index()), own_stream_.get())),
      ring_(accumulator_->ring()),
      activity_(accumulator_->activity()),
      capacity_(accumulator_->capacity()) {
  check_kernels(*accumulator_, *copies_, own_stream_.get());
}

LockedAccumulator::~LockedAccumulator() {
  Accumulator* accumulator = accumulator_.release();
  // A graph may be replayed after the logger is gone, so what it writes to is never freed.
  if (accumulator->captured()) return;
  context_.run_or_abandon([accumulator] {
    accumulator->synchronize();
    delete accumulator;
  });
}

void LockedAccumulator::reserve(Slot slots) {
  const Scope scope(context_);
  if (slots > capacity_) {
    const Lock lock(mutex_);
    accumulator_->reserve(slots);
    capacity_ = accumulator_->capacity();
  }
  windows_->reserve(reserved_windows * window_bytes(slots, true));
}

void LockedAccumulator::reserve_tracks(Track tracks) {
  if (tracks <= track_capacity_) return;
  const Scope scope(context_);
  const Lock lock(mutex_);
  accumulator_->reserve_tracks(tracks);
  const std::size_t bytes = tick_staging_bytes(accumulator_->track_capacity());
  if (!ticks_) ticks_ = std::make_shared<Staging>(context_, bytes);
  ticks_->reserve(bytes);
  track_capacity_ = accumulator_->track_capacity();
}

bool LockedAccumulator::capturing(std::optional<Stream> stream) {
  const InContext entered(context_);
  return is_capturing(stream.value_or(last_stream_));
}

void LockedAccumulator::forget_streams() {
  const Lock lock(mutex_);
  // Events order all other writes, but only the caller's stream follows a graph's replays.
  if (!accumulator_->captured()) last_stream_ = own_stream_.get();
}

void LockedAccumulator::write(std::span<const DeviceWrite> writes) {
  if (writes.empty()) return;
  const InContext entered(context_);
  const Lock lock(mutex_);
  accumulator_->write(writes);
  last_stream_ = stream_of(writes.back());
  knows_stream_ = true;
}

void LockedAccumulator::write(const DeviceTensors& tensors) {
  const InContext entered(context_);
  const Lock lock(mutex_);
  accumulator_->write(tensors);
  last_stream_ = tensors.stream;
  knows_stream_ = true;
}

void LockedAccumulator::reset(Slot slot, Track track, int count) {
  const Scope scope(context_);
  const Lock lock(mutex_);
  refuse_capture(last_stream_, "reset a meter");
  accumulator_->reset(slot, track, count, last_stream_);
}

void LockedAccumulator::step(Stamp next, std::optional<Stream> stream) {
  const Scope scope(context_);
  const Lock lock(mutex_);
  // The replays run there, and the stream that captured them may be gone by the close.
  if (stream) last_stream_ = *stream;
  knows_stream_ |= stream.has_value();
  if (!knows_stream_ || is_capturing(last_stream_)) return;
  // Until there is a graph nothing reads the stamp, and its capture brings the current one.
  if (accumulator_->captured()) {
    accumulator_->step(next, last_stream_);
  } else {
    activity_.mark(last_stream_);
  }
}

bool LockedAccumulator::busy() {
  if (!mutex_.try_lock()) return true;  // A call is queuing work, or waits for room to do so.
  mutex_.unlock();
  return activity_.busy();
}

std::size_t LockedAccumulator::window_limit(Slot slots) const {
  const std::size_t fitting = window_arena_bytes / window_bytes(slots, false);
  return std::max(fitting, reserved_windows) - spare_windows;
}

PendingTickRows LockedAccumulator::take_ticks(Track tracks, std::optional<Stream> stream) {
  const Scope scope(context_);
  const Lock lock(mutex_);
  const TickRange range = accumulator_->untaken_ticks(tracks);
  if (range.tracks == 0 || range.ticks == 0) return no_ticks();
  cudaStream_t used = stream.value_or(last_stream_);
  refuse_capture(used, "end a step");
  return download_ticks(range, used, *accumulator_, *ticks_);
}

std::unique_ptr<Pending<Bins>> LockedAccumulator::histogram(const View& values,
                                                            std::span<const double> edges) {
  const Scope scope(context_);
  const Lock lock(mutex_);
  return queue_histogram(values, edges, *accumulator_, *copies_);
}

std::unique_ptr<Pending<std::vector<std::byte>>> LockedAccumulator::snapshot(const View& values) {
  const Scope scope(context_);
  const Lock lock(mutex_);
  const std::size_t bytes = static_cast<std::size_t>(values.size()) * size_of(values.dtype);
  Transfer transfer = copies_->lend(bytes, values.stream);
  accumulator_->gather(values, transfer.device<std::byte>());
  transfer.download(bytes);
  return std::make_unique<Download<std::vector<std::byte>>>(
      std::move(transfer), [bytes](const Transfer& done) {
        return std::vector(done.host<std::byte>(), done.host<std::byte>(bytes));
      });
}

std::optional<std::string> LockedAccumulator::connect(Nccl& nccl, Peers& peers, Seconds timeout) {
  const Scope scope(context_);
  return nccl.connect(peers, timeout, *windows_, own_stream_.get());
}

DeviceWindow LockedAccumulator::flush(const FlushRequest& request, const NcclPart* part) {
  const Scope scope(context_);
  const Lock lock(mutex_);
  cudaStream_t stream = request.stream.value_or(last_stream_);
  refuse_capture(stream, "flush");
  accumulator_->reserve(request.end);
  // NCCL launches from a helper thread, to which cudaStreamPerThread means another stream.
  cudaStream_t used = part != nullptr && stream == cudaStreamPerThread ? own_stream_.get() : stream;
  accumulator_->order(stream, used);
  DeviceWindow window = end_window(request, part, used, *accumulator_, *windows_);
  accumulator_->order(used, stream);
  return window;
}

}  // namespace rankmeter::detail::cuda
