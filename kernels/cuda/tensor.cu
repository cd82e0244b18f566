#include "kernels/cuda/block.cuh"
#include "kernels/cuda/element.cuh"
#include "kernels/cuda/tensor.hpp"

namespace rankmeter::detail::cuda {
namespace {

/// Loads that a thread issues before it uses the first, to cover the memory's latency.
constexpr int loads_in_flight = 4;

__device__ std::int64_t grid_index() {
  return static_cast<std::int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}
__device__ std::int64_t grid_threads() { return static_cast<std::int64_t>(gridDim.x) * blockDim.x; }

__device__ float least(float a, float b) { return fminf(a, b); }
__device__ float greatest(float a, float b) { return fmaxf(a, b); }
__device__ double least(double a, double b) { return b < a ? b : a; }
__device__ double greatest(double a, double b) { return b > a ? b : a; }
__device__ bool is_finite(double value) { return fabs(value) < infinity; }

/// One thread's statistics, in registers. `Counter` is given each finite element.
template <typename T, typename Counter>
class Scan {
 public:
  static constexpr int lanes = vector_bytes / sizeof(T);

  __device__ explicit Scan(Counter counter) : counter_(counter) {}

  __device__ void add(Wide<T> value) {
    if (is_finite(value)) {
      sum_ += value;
      ++count_;
      observe(value);
    } else if (fabs(static_cast<double>(value)) == infinity) {
      ++inf_count_;
    } else {
      ++nan_count_;
    }
  }

  /// Adds 16 bytes, or nothing and returns false. A finite sum shows that all its arguments are
  /// finite, so one check serves them all.
  __device__ bool add_if_finite(const uint4& bits) {
    T elements[lanes];
    memcpy(static_cast<void*>(elements), &bits, sizeof bits);
    double sum = widen(elements[0]);
    for (int i = 1; i < lanes; ++i) sum += widen(elements[i]);
    if (!std::is_integral_v<T> && !std::is_enum_v<T> && !is_finite(sum)) return false;
    sum_ += sum;
    count_ += lanes;
    for (int i = 0; i < lanes; ++i) observe(widen(elements[i]));
    return true;
  }

  [[nodiscard]] __device__ Partial result() const {
    return {{sum_, static_cast<double>(count_), static_cast<double>(nan_count_),
             static_cast<double>(inf_count_), min_, max_},
            sum_squares_};
  }

 private:
  __device__ void observe(Wide<T> value) {
    min_ = least(min_, value);
    max_ = greatest(max_, value);
    if constexpr (!std::is_null_pointer_v<Counter>) {
      sum_squares_ += static_cast<double>(value) * value;
      counter_(value);
    }
  }

  Counter counter_;
  double sum_ = 0;
  double sum_squares_ = 0;
  std::int64_t count_ = 0;
  std::int64_t nan_count_ = 0;
  std::int64_t inf_count_ = 0;
  Wide<T> min_ = HUGE_VALF;
  Wide<T> max_ = -HUGE_VALF;
};

/// Reads this block's share of the tensor, and writes its `Partial`. Ends past a barrier.
template <typename T, typename Counter>
__device__ void scan_block(const TensorLayout& values, const Split& parts, Counter counter,
                           Partial* partials) {
  Scan<T, Counter> scan(counter);
  const std::int64_t stride = grid_threads();

  const auto* vectors = reinterpret_cast<const uint4*>(values.data + parts.head * sizeof(T));
  for (std::int64_t first = grid_index(); first < parts.vectors;
       first += loads_in_flight * stride) {
    uint4 bits[loads_in_flight] = {};
#pragma unroll
    for (int k = 0; k < loads_in_flight; ++k) {
      if (first + k * stride < parts.vectors) bits[k] = vectors[first + k * stride];
    }
    unsigned refused = 0;
#pragma unroll
    for (int k = 0; k < loads_in_flight; ++k) {
      if (first + k * stride < parts.vectors && !scan.add_if_finite(bits[k])) refused |= 1U << k;
    }
    // Rare, so it reads them again rather than hold more registers.
    for (std::int64_t vector = first; refused != 0; refused >>= 1U, vector += stride) {
      if ((refused & 1U) == 0) continue;
      const auto* elements = reinterpret_cast<const T*>(vectors + vector);
#pragma unroll 1
      for (int i = 0; i < scan.lanes; ++i) scan.add(widen(elements[i]));
    }
  }

  const std::int64_t skipped = parts.tail - parts.head;
  for (std::int64_t i = grid_index(); i < values.size - skipped; i += stride) {
    scan.add(read<T>(values.data + offset_of(values, i < parts.head ? i : i + skipped)));
  }

  const Partial total = block_total(scan.result());
  if (thread_index() == 0) partials[blockIdx.x] = total;
}

template <typename T>
__global__ void __launch_bounds__(max_threads, blocks_per_multiprocessor)
    summarize_kernel(const __grid_constant__ TensorLayout values, Split parts, Partial* partials) {
  scan_block<T>(values, parts, nullptr, partials);
}

/// An edge such that no other lies between it and `value`, so that one comparison finds the bucket.
///
/// A float32's bits, read as an integer over 2^23, are its base-2 logarithm plus 127, less an error
/// between 0 and 0.086. Edges are 0.1375 apart on that scale, so with the error centred, rounding
/// to the nearest edge misses by 0.82 of a bucket at most.
template <typename Float>
__device__ int neighbouring_edge(Float value) {
  constexpr float first_edge = 1e-12F;
  constexpr float last_edge = 9.92e19F;
  constexpr double log2_of_first_edge = -39.863137138648;
  constexpr double log2_of_ratio = 0.137503523750;  // 1.1
  constexpr double mean_error = 0.043;
  constexpr auto origin = static_cast<std::uint32_t>(
      (127 + log2_of_first_edge - mean_error - log2_of_ratio / 2) * (1U << 23U));
  constexpr auto slope = static_cast<std::uint32_t>((1U << 17U) / log2_of_ratio);  // Over 2^40.
  constexpr int zero_edge = edge_count / 2;

  const float magnitude = fminf(fmaxf(fabsf(static_cast<float>(value)), first_edge), last_edge);
  const std::uint64_t above = __float_as_uint(magnitude) - origin;
  const int distance = 1 + static_cast<int>(above * slope >> 40U);
  return value < 0 ? zero_edge - distance : zero_edge + distance;
}

template <typename T>
__global__ void __launch_bounds__(max_threads, 2)
    histogram_kernel(const __grid_constant__ TensorLayout values, Split parts,
                     const Edges* all_edges, Partial* partials, Bins* bins) {
  __shared__ Wide<T> edges[edge_count];
  __shared__ unsigned counts[bucket_count];
  for (int i = thread_index(); i < bucket_count; i += block_threads()) counts[i] = 0;
  for (int i = thread_index(); i < edge_count; i += block_threads()) {
    if constexpr (std::is_same_v<Wide<T>, float>) {
      edges[i] = all_edges->rounded_up[i];
    } else {
      edges[i] = all_edges->exact[i];
    }
  }
  __syncthreads();

  const auto count = [](Wide<T> value) {
    const int edge = neighbouring_edge(value);
    atomicAdd(&counts[value >= edges[edge] ? edge + 1 : edge], 1U);
  };
  scan_block<T>(values, parts, count, partials);

  auto* totals = reinterpret_cast<unsigned long long*>(bins->counts);
  for (int i = thread_index(); i < bucket_count; i += block_threads()) {
    if (counts[i] != 0) atomicAdd(&totals[i], static_cast<unsigned long long>(counts[i]));
  }
}

__global__ void __launch_bounds__(max_threads, 1)
    finish_histogram_kernel(const Partial* partials, int count, Bins* bins) {
  const Partial total = block_total(share_of(partials, count));
  if (thread_index() == 0) {
    bins->summary = total.summary;
    bins->sum_squares = total.sum_squares;
  }
}

__global__ void __launch_bounds__(max_threads, 1)
    gather_kernel(const __grid_constant__ TensorLayout values, char* packed) {
  const auto bytes = static_cast<int>(size_of(values.dtype));
  for (std::int64_t i = grid_index(); i < values.size; i += grid_threads()) {
    const char* element = values.data + offset_of(values, i);
    for (int byte = 0; byte < bytes; ++byte) packed[i * bytes + byte] = element[byte];
  }
}

/// How many threads have a full round of loads to make.
std::int64_t tasks_in(const TensorLayout& values) {
  constexpr std::int64_t round = vector_bytes * loads_in_flight;
  return (values.size * static_cast<std::int64_t>(size_of(values.dtype)) + round - 1) / round;
}

}  // namespace

int blocks_for(const TensorLayout& values, int max_blocks) {
  const std::int64_t blocks = (tasks_in(values) + max_threads - 1) / max_threads;
  return static_cast<int>(std::clamp<std::int64_t>(blocks, 1, max_blocks));
}

cudaError_t launch_summarize(const TensorLayout& values, Partial* partials, int blocks,
                             cudaStream_t stream) {
  const auto kernel = visit(values.dtype, [](auto* type) {
    return &summarize_kernel<std::remove_pointer_t<decltype(type)>>;
  });
  return launch(kernel, blocks, threads_for(tasks_in(values)), stream, values, split(values),
                partials);
}

cudaError_t launch_histogram(const TensorLayout& values, const Edges* edges, Partial* partials,
                             int blocks, Bins* bins, cudaStream_t stream) {
  const auto kernel = visit(values.dtype, [](auto* type) {
    return &histogram_kernel<std::remove_pointer_t<decltype(type)>>;
  });
  cudaError_t error = cudaMemsetAsync(bins, 0, sizeof(Bins), stream);
  if (error != cudaSuccess) return error;
  error = launch(kernel, blocks, threads_for(tasks_in(values)), stream, values, split(values),
                 edges, partials, bins);
  if (error != cudaSuccess) return error;
  return launch(finish_histogram_kernel, 1, threads_for(blocks), stream, partials, blocks, bins);
}

cudaError_t launch_gather(const TensorLayout& values, void* packed, int blocks,
                          cudaStream_t stream) {
  return launch(gather_kernel, blocks, threads_for(tasks_in(values)), stream, values,
                static_cast<char*>(packed));
}

}  // namespace rankmeter::detail::cuda
