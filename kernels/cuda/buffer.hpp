// The meters' state in device memory, and the CUDA kernels that make and empty it. Each call
// queues one launch of one block. Those that fill it are in writes.hpp.
//
// A write appends to a buffer. The cursor is on the device, so a graph's replay appends again. A
// full buffer is folded into the rows, in the order of its entries, and so is any at a flush. A
// row's first non-finite write is also told to the host at once, through a `Ring`.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/row.hpp"

namespace rankmeter::detail::cuda {

// NOLINTBEGIN(*-avoid-c-arrays): kernels index them

/// One write.
struct Entry {
  Moments write;  // Its weights are in it.
  Stamp stamp;
  std::int32_t track = -1;  // Negative for none. A track belongs to one slot.
  Kind kind = Kind::mean;
};

/// A track has that many rows, which its ticks use round and round.
inline constexpr int track_ticks = 32;

/// Where two ticks meet in one, it holds the writes of both under the later tick.
struct TrackRow {
  Row row;
  double tick = 0;  // Counts only if the row was written.
};

/// Rows lie in chunks that never move. Each chunk is twice the size of the one before.
inline constexpr int first_chunk_rows = 256;
inline constexpr int max_chunks = 22;

template <typename T>
struct Chunks {
  T* starts[max_chunks];
};

inline constexpr int buffer_entries = 1024;

/// The host cannot number the writes of a replay. So each takes this much of an order after the
/// latest, until the next whole number is near. From there on their orders are equal.
inline constexpr double replay_stride = 1.0 / (1 << 16);

/// All zeros is an empty one.
struct Buffer {
  unsigned lock;
  int cursor;
  unsigned sightings;  // Since the last flush.
  Stamp latest;        // Replayed writes follow it.
  Chunks<Row> rows;
  Chunks<TrackRow> track_rows;
  std::int32_t slots[buffer_entries];  // Apart from the entries, since every thread scans them.
  Entry entries[buffer_entries];
};

// NOLINTEND(*-avoid-c-arrays)

/// This rank's rows for one agreed name, by their indices. Either is -1 where there is none.
struct WireSource {
  std::int32_t ended_row = -1;
  std::int32_t host_row = -1;
  Kind kind = Kind::mean;
};

struct FlushJob {
  /// That many rows move to `ended`: those of `slots`, or if that is null, those from `first` on.
  std::int32_t first = 0;
  std::int32_t count = 0;
  const std::int32_t* slots = nullptr;
  Row* ended = nullptr;

  wire::Sender sender{};
  int source_count = 0;  // That many names are packed into `sums` and `maxima`.
  const WireSource* sources = nullptr;
  const Row* host_rows = nullptr;
  double* sums = nullptr;
  double* maxima = nullptr;

  int unnamed_count = 0;  // That many rows of `ended` belong to none of those names.
  const std::int32_t* unnamed = nullptr;
  double* extras = nullptr;  // It gains 1 if any of them was written.
};

/// The rows of the first `tracks`, for that many ticks from `first` on.
struct TickRange {
  int tracks = 0;
  int ticks = 0;  // At most `track_ticks`.
  double first = 0;
};

/// Empties `rows`, and makes them chunk number `chunk`.
cudaError_t launch_add_chunk(Buffer* buffer, int chunk, Row* rows, cudaStream_t stream);
cudaError_t launch_add_chunk(Buffer* buffer, int chunk, TrackRow* rows, cudaStream_t stream);

/// Gives the replays from here on that stamp.
cudaError_t launch_step(Buffer* buffer, Stamp next, cudaStream_t stream);

/// The fused kernel: checks the buffered values, reduces all meters, and packs the all-reduce.
cudaError_t launch_flush(Buffer* buffer, const FlushJob& job, cudaStream_t stream);

/// Moves those rows to `taken`, track by track.
cudaError_t launch_take_ticks(Buffer* buffer, const TickRange& range, TrackRow* taken,
                              cudaStream_t stream);
/// Loads the kernels that only tracks need, without a launch.
cudaError_t load_track_kernels();

}  // namespace rankmeter::detail::cuda
