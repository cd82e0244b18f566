// The CUDA kernel that reads many floating tensors, and appends what their meters get to a
// `Buffer`, in one launch. The order of its sums follows from the batch and the blocks alone.
//
// The tensors lie one after the other on a line of work, each from a whole tile on. Every block
// takes an equal stretch of that line, however unequal the tensors are. The last block to end its
// part of a tensor adds up the parts, and the last block of all makes the entries.
//
// A norm is right to about seven digits, and a checksum is the same on any GPU and on the host. It
// has four loads in flight and takes 80 registers. It is designed to reach 85% of a copy's
// bandwidth, which has not been measured.
#pragma once

#include "kernels/common/figures.hpp"
#include "kernels/cuda/writes.hpp"

namespace rankmeter::detail::cuda {

// NOLINTBEGIN(*-avoid-c-arrays): kernels index them

/// The work of one round of loads of a block. A unit is a byte of a dense tensor.
inline constexpr std::int64_t tile_work = 16384;
/// An element of a strided tensor takes a load of its own, so it counts as one.
inline constexpr std::int64_t strided_element_work = vector_bytes;

/// The meters of one tensor.
enum TensorRole : std::uint8_t { meter_role, masked_role, checksum_role, role_count };

/// It is packed, so that it fits the 4 KB that a kernel's parameters may take.
struct TensorBatch {
  static constexpr int capacity = 100;
  static constexpr int max_weights = 16;
  static constexpr int max_later = (1 << 16) - 1;
  static constexpr unsigned index_bits = 21;
  static constexpr unsigned kind_bits = 4;

  struct Item {
    const char* data;
    std::uint64_t end : 44;  // On the line of work.
    std::uint64_t dtype : 2;
    std::uint64_t figures : 1;
    std::uint64_t masks : 1;
    std::uint64_t weight : 4;  // Its index in `weights`.
    std::uint64_t kinds : 12;  // These three have a field for each role, the first in the low bits.
    std::uint64_t next_slots;  // One more than the slot or the track, so 0 for none.
    std::uint64_t next_tracks;
  };

  int count = 0;
  /// The item, if any, that is not one aligned run of elements. It has this layout, and each of its
  /// elements counts that often.
  int strided = -1;
  TensorLayout layout;
  std::int64_t repeats = 1;
  double weights[max_weights];
  Item items[capacity];
  std::uint16_t later[capacity];  // How many orders after the launch's first one each item is.
};

/// Where the item with that index starts on the line of work, and with `count` where the line ends.
RANKMETER_HOST_DEVICE inline std::int64_t start_of(const TensorBatch& batch, int index) {
  const std::int64_t end = index > 0 ? static_cast<std::int64_t>(batch.items[index - 1].end) : 0;
  return (end + tile_work - 1) / tile_work * tile_work;
}

/// What the tensors of a write share. Its launches follow each other on one stream.
struct ManyJob {
  const char* device_scale = nullptr;  // If null, `scale` counts.
  double scale = 1;
  DType scale_dtype = DType::float32;
  bool overflows_expected = false;
  bool is_first =
      true;             // Its total starts from `start`, and that of a later launch from the carry.
  bool is_last = true;  // It gives the total to those that follow here, and not to the carry.
  Total start;
  Target total;  // These two have a negative slot if there is none.
  Target overflows;
  double overflow_share = 1;
  double* squares = nullptr;  // If it is not null, the total is of `squares_of_all`.
};

/// It must be all zeros at first. Each launch leaves it fit for the next.
struct Progress {
  unsigned ended_blocks;
  unsigned ended_parts[TensorBatch::capacity];
  Total carry;
};

// NOLINTEND(*-avoid-c-arrays)

/// Device memory that no work on another stream uses.
struct Scratch {
  Partial* partials = nullptr;  // `launch_many` needs one for each block, and each tensor.
  Progress* progress = nullptr;
};

int blocks_for(const TensorBatch& batch, int max_blocks);

/// The launch spans `arguments.new_orders`, of which the total has the last.
cudaError_t launch_many(Buffer* buffer, const TensorBatch& batch, const ManyJob& job,
                        const WriteArguments& arguments, Scratch scratch, int blocks,
                        cudaStream_t stream);

}  // namespace rankmeter::detail::cuda
