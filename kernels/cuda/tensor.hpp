// The CUDA kernels that read a whole tensor, of any dtype, alignment and strides. Each call only
// queues work. Sums are in float64, in an order that the layout and `max_blocks` alone decide.
//
// A view may have more than 2^31 elements. These are read element by element, not in 16-byte loads:
// a view with gaps; integers, bools and float8 for `rms`, `std` or `norm`; weights that are
// broadcast, unaligned or in another order. A histogram with `bins` takes a binary search in
// float64 for each value. In nvcc 13.0's code for sm_90 (cuobjdump -sass) the reduction and the
// histogram have four loads in flight, no float64 division or logarithm in the loop, and 48 to 67
// registers; with a weight for each element, six to ten loads and up to 110 registers.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/moments.hpp"
#include "kernels/cuda/layout.hpp"

namespace rankmeter::detail::cuda {

/// One block's share of a tensor.
using Partial = Moments;

/// Four blocks on each multiprocessor keep 64 KB of loads in flight there.
inline constexpr int blocks_per_multiprocessor = 4;

/// How many blocks are worth launching for that tensor. Each writes one `Partial`.
int blocks_for(const TensorLayout& values, int max_blocks);
int blocks_for(const WeightedLayout& layout, Squares squares, int max_blocks);

/// The finite check and the statistics, in one pass. An element counts as in `moments_of`.
cudaError_t launch_summarize(const WeightedLayout& layout, Squares squares, Partial* partials,
                             int blocks, cudaStream_t stream);

/// Copies the elements to `packed`, in row-major order.
cudaError_t launch_gather(const TensorLayout& values, void* packed, int blocks,
                          cudaStream_t stream);

}  // namespace rankmeter::detail::cuda
