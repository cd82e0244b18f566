// The meters' state in device memory, and the CUDA kernels that change it. Each call queues one
// launch of one block.
//
// A write appends to a buffer. The cursor is on the device, so a graph's replay appends again. A
// full buffer is folded into the rows, in the order of its entries, and so is any at a flush. A
// row's first non-finite write is also told to the host at once, through a `Ring`.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/row.hpp"
#include "kernels/cuda/ring.hpp"
#include "kernels/cuda/tensor.hpp"

namespace rankmeter::detail::cuda {

// NOLINTBEGIN(*-avoid-c-arrays): kernels index them

struct Entry {
  enum class Op : std::uint8_t { value, summary, reset };

  Summary summary;  // For `value`, its `sum` is the value, not yet checked.
  double weight = 1;
  Stamp stamp;
  Kind kind = Kind::mean;
  Op op = Op::value;
};

/// Rows lie in chunks that never move. Each chunk is twice the size of the one before.
inline constexpr int first_chunk_rows = 256;
inline constexpr int max_chunks = 22;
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
  Row* chunks[max_chunks];
  std::int32_t slots[buffer_entries];  // Apart from the entries, since every thread scans them.
  Entry entries[buffer_entries];
};

/// What the writes of one launch share.
struct WriteArguments {
  const char* device_weight = nullptr;  // If null, `weight` counts.
  double weight = 1;
  Stamp stamp;  // That of the call's last write. Each says how many orders `earlier` it is.
  Ring* ring = nullptr;
  int new_orders = 0;  // How many orders the call spans, in its first launch; in the others 0.
  DType weight_dtype = DType::float32;
  bool replayed = false;  // The launch is in a graph, so `stamp` is only that of the capture.
};

/// Writes of one element each. It fills most of the 4 KB that a kernel's parameters may take.
struct ScalarBatch {
  static constexpr int capacity = 240;
  static constexpr int max_earlier = (1 << 15) - 1;

  struct Item {
    union {
      const char* address;
      double value;
    };
    std::int32_t slot;
    Kind kind;
    DType dtype;
    std::uint16_t on_device : 1;  // Whether `address` or `value` counts.
    std::uint16_t earlier : 15;
  };

  int count = 0;
  Item items[capacity];
};

// NOLINTEND(*-avoid-c-arrays)

/// One write, which is the union of its three sources.
struct SingleWrite {
  /// Up to this size, one block reads a tensor sooner than a second launch would begin.
  static constexpr std::int64_t max_elements = 1024;

  std::int32_t slot = 0;
  int earlier = 0;
  Kind kind = Kind::mean;
  Summary summary;
  TensorLayout elements;
  const Partial* partials = nullptr;
  int partial_count = 0;
};

/// This rank's rows for one agreed name, by their indices. Either is -1 where there is none.
struct WireSource {
  std::int32_t slot = -1;
  std::int32_t host_row = -1;
  Kind kind = Kind::mean;
};

struct FlushJob {
  std::int32_t first = 0;  // The rows from `first` to before `end` move to `ended`.
  std::int32_t end = 0;
  Row* ended = nullptr;

  int rank = 0;
  int source_count = 0;  // That many names are packed into `sums` and `maxima`.
  const WireSource* sources = nullptr;
  const Row* host_rows = nullptr;
  double* sums = nullptr;
  double* maxima = nullptr;
};

/// Empties `rows`, and makes them chunk number `chunk`.
cudaError_t launch_add_chunk(Buffer* buffer, int chunk, Row* rows, cudaStream_t stream);

cudaError_t launch_append(Buffer* buffer, const ScalarBatch& batch, const WriteArguments& arguments,
                          cudaStream_t stream);
cudaError_t launch_append(Buffer* buffer, const SingleWrite& write, const WriteArguments& arguments,
                          cudaStream_t stream);
cudaError_t launch_reset(Buffer* buffer, std::int32_t slot, cudaStream_t stream);

/// Gives the replays from here on that stamp.
cudaError_t launch_step(Buffer* buffer, Stamp next, cudaStream_t stream);

/// The fused kernel: checks the buffered values, reduces all meters, and packs the all-reduce.
cudaError_t launch_flush(Buffer* buffer, const FlushJob& job, cudaStream_t stream);

}  // namespace rankmeter::detail::cuda
