// The CUDA kernels that read a whole tensor, of any dtype, alignment and strides. Each call only
// queues work. Sums are in float64, in an order that the layout and `max_blocks` alone decide.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/layout.hpp"

namespace rankmeter::detail::cuda {

/// One block's share of a tensor.
struct Partial {
  Summary summary;
  double sum_squares = 0;
};

/// `histogram_edges()` in device memory.
struct Edges {
  // NOLINTBEGIN(*-avoid-c-arrays): kernels index them
  double exact[edge_count];
  float rounded_up[edge_count];  // A float32 is at or above this exactly when it is for `exact`.
  // NOLINTEND(*-avoid-c-arrays)
};

/// Four blocks on each multiprocessor keep 64 KB of loads in flight there.
inline constexpr int blocks_per_multiprocessor = 4;

/// How many blocks are worth launching for that tensor. Each writes one `Partial`.
int blocks_for(const TensorLayout& values, int max_blocks);

/// The finite check and the statistics, in one pass.
cudaError_t launch_summarize(const TensorLayout& values, Partial* partials, int blocks,
                             cudaStream_t stream);

/// Overwrites `bins` with exact counts and the statistics. `partials` is scratch.
cudaError_t launch_histogram(const TensorLayout& values, const Edges* edges, Partial* partials,
                             int blocks, Bins* bins, cudaStream_t stream);

/// Copies the elements to `packed`, in row-major order.
cudaError_t launch_gather(const TensorLayout& values, void* packed, int blocks,
                          cudaStream_t stream);

}  // namespace rankmeter::detail::cuda
