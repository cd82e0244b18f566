// The host's side of the kernels: their memory, and the order of their launches.
#pragma once

#include <span>
#include <vector>

#include "cuda/activity.hpp"
#include "cuda/chunked_rows.hpp"
#include "cuda/lanes.hpp"
#include "cuda/ring_reader.hpp"
#include "cuda/untaken_ticks.hpp"
#include "cuda/written_slots.hpp"
#include "kernels/cuda/histogram.hpp"
#include "kernels/cuda/writes.hpp"
#include "meters/device.hpp"

namespace rankmeter::detail::cuda {

/// Not thread-safe. Every call needs a `Scope`, but `write` only `InContext`. Only the constructor,
/// the two that reserve and `synchronize` wait, and only `write` takes a stream that is capturing.
///
/// What each call queues, whatever the meter's kind and weights:
/// - A write: one launch up to 1,024 elements, and two beyond. Several scalars: one for each 240.
///   `write_each`: one. A watch's tensors: one for each 100.
/// - A histogram: a memset, two launches and a copy of 12 KB. With `bins`, a copy of the edges
///   takes the memset's place.
/// - A scalar or an image: one launch and a copy. A timer: two events.
/// - `step`: an event once a stream is known, and one launch once a graph has captured a write. A
///   `rate` with `each_step` adds two events, and one to each change of `paused`.
/// - A flush on the host transport: one launch and one copy, of 120 bytes for each meter. On NCCL:
///   one launch, three copies, and one grouped all-reduce of 96 bytes for each meter.
/// - With `each_step`, each flush and one `step` in 32 add a launch, and a copy of 128 bytes for
///   each such meter and step. That `step` reads the last copy on the calling thread, which takes
///   about a tenth of a second for 15,000 meters.
///
/// Counted on the emulator, a steady write of one or 100 torch scalars makes 5 calls to CUDA, from
/// any of torch's allocators. A weight on another stream adds 6.
///
/// A replay's writes keep their order, and count as made right after the latest `step` or device
/// write. So a NaN on the host since then is listed after the replay's. A graph may be replayed any
/// number of times in a window, and after more meters were made. `reset` and a new meter name no
/// stream, so they notice a capture only on the last one written on.
///
/// A replay after the logger is gone is harmless: a logger that was captured keeps its buffer and
/// meters, under 1 MB as a rule, until the process ends. Each captured write of more than 1,024
/// elements adds up to 256 bytes for each multiprocessor, and so does each launch for many tensors,
/// with 64 bytes more for each tensor.
class Accumulator {
 public:
  Accumulator(int multiprocessors, cudaStream_t own_stream);

  /// The slots that have room.
  [[nodiscard]] std::int64_t capacity() const { return rows_.capacity(); }
  [[nodiscard]] std::int64_t track_capacity() const { return track_rows_.capacity() / track_ticks; }
  void reserve(Slot slots);
  void reserve_tracks(Track tracks);
  void write(std::span<const DeviceWrite> writes);
  void write(const DeviceTensors& tensors);
  void reset(Slot slot, Track track, int count, cudaStream_t stream);
  void step(Stamp next, cudaStream_t stream);
  /// Those of the slots whose rows may hold writes. The next `flush` must cover them.
  std::vector<Slot> take_written(Slot first, Slot end) { return written_.take(first, end); }
  void flush(const FlushJob& job, cudaStream_t stream);
  /// The rows of the first `tracks` that may hold writes.
  [[nodiscard]] TickRange untaken_ticks(Track tracks) const { return untaken_.range(tracks); }
  /// `range` is what `untaken_ticks` has just given.
  void take_ticks(const TickRange& range, TrackRow* taken, cudaStream_t stream);

  /// These three write to device memory, on the view's stream.
  void histogram(const View& values, DeviceBins* bins);
  void histogram(const View& values, const OwnBins& bins);
  void gather(const View& values, std::byte* packed) const;

  /// What is queued on `second` from now on follows what is on `first`.
  void order(cudaStream_t first, cudaStream_t second);

  /// Whether a graph has captured a write, and so holds pointers into this object's memory.
  [[nodiscard]] bool captured() const { return captured_; }
  void synchronize() const noexcept { lanes_.synchronize(); }

  /// These two have their own rules for threads.
  RingReader& ring() { return ring_; }
  Activity& activity() { return activity_; }

 private:
  void write_alike(std::span<const DeviceWrite> writes);
  void append(std::span<const DeviceWrite> writes, Partial* scratch);
  void append_single(const DeviceWrite& write, WriteArguments arguments, Partial* scratch);
  void append(const DeviceTensors& tensors, std::optional<Scratch> scratch);
  Partial* scratch_for_graph(int partials);

  int max_blocks_;
  cudaStream_t own_stream_;
  DeviceMemory<Buffer> buffer_;
  DeviceMemory<Edges> edges_;
  ChunkedRows<Row> rows_;
  ChunkedRows<TrackRow> track_rows_;
  WrittenSlots written_;
  UntakenTicks untaken_;
  RingReader ring_;
  Lanes lanes_;
  Activity activity_{lanes_.events()};
  Event handover_;

  bool captured_ = false;
  std::vector<DeviceMemory<Partial>> graph_scratch_;
  int graph_scratch_left_ = 0;
};

}  // namespace rankmeter::detail::cuda
