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
