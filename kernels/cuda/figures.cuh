// One block's pass over a part of a floating tensor, for its `Figures`.
#pragma once

#include "kernels/common/figures.hpp"
#include "kernels/cuda/scan.cuh"

namespace rankmeter::detail::cuda {

/// One thread's figures, in registers. It leaves `Figures::count` at 0.
///
/// Many cards have 1/64 of the lanes for float64. So the squares of one round of loads are summed
/// in float32, and only that sum is added in float64. A round whose sum has left the range of
/// float32, or met a NaN or an Inf, is taken again element by element, in float64.
template <typename T>
class FigureScan {
 public:
  __device__ explicit FigureScan(bool hashes) : wants_hashes_(hashes) {}

  /// The element at that address, which need not be aligned.
  __device__ void add_element(const char* address) {
    Bits bits = 0;
    if (reinterpret_cast<std::uintptr_t>(address) % sizeof(T) == 0) {
      bits = *reinterpret_cast<const Bits*>(address);
    } else {
      memcpy(&bits, address, sizeof bits);
    }
    if (wants_hashes_) hashes_ += hash(bits);
    const Float value = value_of(bits);
    if (value > -HUGE_VALF && value < HUGE_VALF) {
      squares_ += static_cast<double>(value) * value;
      min_ = least(min_, value);
      max_ = greatest(max_, value);
    } else {
      positive_infs_ += value > 0 ? 1 : 0;
      negative_infs_ += value < 0 ? 1 : 0;
      ++bad_;
    }
  }

  /// This thread's share of that many contiguous, aligned elements.
  __device__ void add_run(const char* data, std::int64_t bytes) {
    const auto past = static_cast<int>(reinterpret_cast<std::uintptr_t>(data) % vector_bytes);
    const std::int64_t to_boundary = (vector_bytes - past) % vector_bytes;
    const auto head = static_cast<int>(to_boundary < bytes ? to_boundary : bytes);
    const int tail = static_cast<int>((bytes - head) % vector_bytes);
    if (const int own = thread_index() * static_cast<int>(sizeof(T)); own < head + tail) {
      add_element(own < head ? data + own : data + bytes - tail + (own - head));
    }
    const auto* vectors = reinterpret_cast<const uint4*>(data + head);
    const std::int64_t count = (bytes - head) / vector_bytes;
    for (std::int64_t i = thread_index(); i < count; i += loads_in_flight * block_threads()) {
      constexpr int full = loads_in_flight * max_threads;
      add_round(vectors + i, count - i < full ? static_cast<int>(count - i) : full);
    }
  }

  [[nodiscard]] __device__ Figures result() const {
    Figures found{squares_, 0, min_, max_};
    found.hashes = hashes_;
    if (bad_ > 0) {
      found.nans = bad_ - positive_infs_ - negative_infs_;
      found.positive_infs = positive_infs_;
      found.negative_infs = negative_infs_;
    }
    return found;
  }

 private:
  using Float = Wide<T>;
  using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t,
                                  std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
  static constexpr int lanes = vector_bytes / sizeof(T);

  __device__ static Float value_of(Bits bits) {
    T element;
    memcpy(static_cast<void*>(&element), &bits, sizeof element);
    return widen(element);
  }

  __device__ static std::uint32_t hash(Bits bits) {
    if constexpr (sizeof(T) == 8) {
      return hash_of(static_cast<std::uint32_t>(bits), static_cast<std::uint32_t>(bits >> 32U));
    } else {
      return hash_of(bits);
    }
  }

  /// A vector for each `block_threads()` from `first` on, of those that are `left`.
  __device__ void add_round(const uint4* first, int left) {
    const int stride = block_threads();
    uint4 loaded[loads_in_flight] = {};
#pragma unroll
    for (int k = 0; k < loads_in_flight; ++k) {
      if (k * stride < left) loaded[k] = first[k * stride];
    }
    Float squares = 0;
    Float low = HUGE_VALF;
    Float high = -HUGE_VALF;
    std::uint32_t hashes = 0;
#pragma unroll
    for (int k = 0; k < loads_in_flight; ++k) {
      if (k * stride >= left) continue;
      Bits elements[lanes];
      memcpy(elements, &loaded[k], sizeof elements);
      Float own = 0;  // Short chains of additions lose less.
      for (int i = 0; i < lanes; ++i) {
        const Float value = value_of(elements[i]);
        own += value * value;
        low = least(low, value);
        high = greatest(high, value);
      }
      squares += own;
      if (wants_hashes_) {
        for (int i = 0; i < lanes; ++i) hashes += hash(elements[i]);
      }
    }
    constexpr Float least_exact = sizeof(T) == 8 ? 0 : 0x1p-100F;  // Far above what underflows.
    if (squares < HUGE_VALF && (squares >= least_exact || (low == 0 && high == 0))) {
      squares_ += squares;
      min_ = least(min_, low);
      max_ = greatest(max_, high);
      hashes_ += hashes;
      return;
    }
    // Rare, so it reads them again, from the cache, rather than hold more registers.
#pragma unroll 1
    for (int i = 0; i < loads_in_flight * lanes && i / lanes * stride < left; ++i) {
      const auto* vector = reinterpret_cast<const char*>(first + i / lanes * stride);
      add_element(vector + i % lanes * sizeof(T));
    }
  }

  bool wants_hashes_;
  double squares_ = 0;
  Float min_ = HUGE_VALF;
  Float max_ = -HUGE_VALF;
  std::uint32_t bad_ = 0;  // These three are enough for a tensor of 2^40 elements.
  std::uint32_t positive_infs_ = 0;
  std::uint32_t negative_infs_ = 0;
  std::uint32_t hashes_ = 0;
};

/// The sum of the first `lanes` threads' figures, in the warp's first. It leaves out the count.
__device__ inline Figures warp_figures(Figures own, unsigned lanes) {
  const bool any_bad =
      __any_sync(~0U, own.nans + own.positive_infs + own.negative_infs > 0 ? 1 : 0) != 0;
#pragma unroll 1
  for (unsigned apart = lanes / 2; apart > 0; apart /= 2) {
    const auto above = [apart](auto value) { return __shfl_down_sync(~0U, value, apart); };
    own.squares += above(own.squares);
    own.min = least(own.min, above(own.min));
    own.max = greatest(own.max, above(own.max));
    own.hashes += above(own.hashes);
    if (!any_bad) continue;
    own.nans += above(own.nans);
    own.positive_infs += above(own.positive_infs);
    own.negative_infs += above(own.negative_infs);
  }
  return own;
}

/// The same for a block, in thread 0. The tree is fixed, and so are the bits.
__device__ inline Figures block_figures(Figures own) {
  constexpr int max_warps = max_threads / warp_threads;
  // Shared memory takes no type that has initialisers.
  __shared__ double warps[max_warps][sizeof(Figures) / sizeof(double)];
  own = warp_figures(own, warp_threads);
  __syncthreads();  // The call before has read them.
  if (thread_index() % warp_threads == 0) {
    memcpy(warps[thread_index() / warp_threads], &own, sizeof own);
  }
  __syncthreads();
  if (thread_index() >= warp_threads) return own;
  own = {};
  if (thread_index() < block_threads() / warp_threads) {
    memcpy(static_cast<void*>(&own), warps[thread_index()], sizeof own);
  }
  return warp_figures(own, max_warps);
}

}  // namespace rankmeter::detail::cuda
