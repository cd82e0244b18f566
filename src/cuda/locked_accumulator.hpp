#pragma once

#include <atomic>
#include <memory>

#include "base/locks.hpp"
#include "cuda/accumulator.hpp"
#include "cuda/flush.hpp"
#include "cuda/staging.hpp"

namespace rankmeter::detail::cuda {

/// `DeviceAccumulator` for CUDA. It adds to `Accumulator` the locking, the choice of stream, the
/// way back to the host, and teardown.
///
/// Opening a device allocates about 6 MB there and 5 MB of pinned memory. A meter takes 120 bytes
/// on the device, and one with `each_step` 4 KB more. The first of those also takes 1 MB of each
/// memory for the way back, which grows to 29 MB from the 57th on, and again past 2,040.
///
/// A call waits for the device only when it allocates:
/// - for the first CUDA value or device timer of a logger that has no device yet, and if the card
///   is full then, for the first of each later window;
/// - for the 257th meter, and each time their number has about doubled; on NCCL also in a flush,
///   when other ranks have thousands of meters that this one lacks;
/// - for the first meter with `each_step`, the 9th, and each time their number has about doubled;
/// - in a `step` or `flush`, when more values of `each_step` are on their way than ever before. At
///   first there is room for about 1,000 steps of 120 such meters, and at least 64 steps of more;
/// - for a histogram, scalar or image, when more are on their way than ever before. At first that
///   is 1 MB, or 83 histograms. One with `bins` takes 16 bytes for each edge;
/// - in the capture of a write of more than 1,024 elements or of many tensors, about once in 32.
///
/// While one launch waits for a full queue, other threads' device writes wait for the lock. Host
/// writes go on, and so do other Python threads, since a device write releases the GIL. Beside a
/// thread that computes in Python, one write of a mapping is therefore faster than many single
/// ones.
///
/// The default stream must exist at `Meter::reset`, when a meter is made, and at a `step` or
/// `flush` that names none. `close` needs it only if a graph has captured a write. A timer on
/// another device's stream is dropped with a warning; in any other call such a stream is a failure
/// of the GPU.
class LockedAccumulator final : public DeviceAccumulator {
 public:
  /// Needs a `Scope`. It checks the kernels, and waits for that.
  explicit LockedAccumulator(const Context& context);
  ~LockedAccumulator() override;

  /// The accumulator of a device that `cuda_backend` has opened.
  static LockedAccumulator& of(const Device& device) {
    return static_cast<LockedAccumulator&>(*device.accumulator);
  }

  void reserve(Slot slots) override;
  void reserve_tracks(Track tracks) override;
  bool capturing(std::optional<Stream> stream) override;
  void forget_streams() override;
  void write(std::span<const DeviceWrite> writes) override;
  void write(const DeviceTensors& tensors) override;
  void reset(Slot slot, Track track, int count) override;
  void step(Stamp next, std::optional<Stream> stream) override;
  [[nodiscard]] std::size_t window_limit(Slot slots) const override;
  PendingRows flush(const FlushRequest& request) override { return flush(request, nullptr).rows; }
  PendingTickRows take_ticks(Track tracks, std::optional<Stream> stream) override;
  std::unique_ptr<Pending<Bins>> histogram(const View& values,
                                           std::span<const double> edges) override;
  std::unique_ptr<Pending<std::vector<std::byte>>> snapshot(const View& values) override;
  [[nodiscard]] bool has_sightings() const override { return ring_.any(); }
  std::vector<SlotSighting> take_sightings() override { return ring_.take(); }
  bool busy() override;

  // For NCCL, whose operands the flush's kernel packs.
  [[nodiscard]] const Context& context() const { return context_; }
  /// `Nccl::connect`, on the stream and in the memory that a flush may use.
  std::optional<std::string> connect(Nccl& nccl, Peers& peers, Seconds timeout);
  DeviceWindow flush(const FlushRequest& request, const NcclPart* part);

 private:
  const Context context_;
  const OwnedStream own_stream_;
  const std::shared_ptr<Staging>
      windows_;  // Apart, so that histograms never make a flush allocate.
  const std::shared_ptr<Staging> copies_;

  Mutex mutex_{LockOrder::device};  // May be held by a launch that waits for a full queue.
  std::unique_ptr<Accumulator> accumulator_ RANKMETER_GUARDED_BY(mutex_);
  std::shared_ptr<Staging> ticks_ RANKMETER_GUARDED_BY(mutex_);  // Null until there is a track.
  /// A stream was written on or named. Until then, an event on the legacy stream would make the
  /// caller's streams wait for each other.
  bool knows_stream_ RANKMETER_GUARDED_BY(mutex_) = false;
  // Parts of the accumulator that need no lock.
  RingReader& ring_;
  Activity& activity_;
  // Changed under the lock, and also read without it.
  std::atomic<std::int64_t> capacity_;
  std::atomic<std::int64_t> track_capacity_ = 0;
  std::atomic<cudaStream_t> last_stream_ = nullptr;
};

}  // namespace rankmeter::detail::cuda
