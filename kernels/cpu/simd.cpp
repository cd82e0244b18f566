#include "kernels/cpu/simd.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/cpu/elements.hpp"

// On x86 that leaves AVX-512, AVX2 and the baseline; on Arm, NEON and SVE.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE_256 | HWY_SVE2_128)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each target.
// Only after foreach_target.h:
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rankmeter::detail::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// The lanes in which elements of `T` are compared. Sums are always in `Doubles`.
template <typename T>
using Lanes = hn::ScalableTag<std::conditional_t<fits_float32<T>, float, double>>;
using Floats = hn::ScalableTag<float>;
using Doubles = hn::ScalableTag<double>;

/// Elements between two checks of the sum: what a NaN makes us read again, from the L1 cache.
constexpr std::size_t block_size = 4096;

template <typename Stored>
HWY_INLINE hn::Vec<Floats> load_half_precision(const void* from) {
  const hn::Rebind<Stored, Floats> stored;
  return hn::PromoteTo(Floats(), hn::LoadU(stored, static_cast<const Stored*>(from)));
}

template <typename T>
HWY_INLINE hn::Vec<Lanes<T>> load(const T* from) {
  const Lanes<T> lanes;
  if constexpr (std::is_floating_point_v<T>) {
    return hn::LoadU(lanes, from);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return load_half_precision<hwy::bfloat16_t>(from);
  } else if constexpr (std::is_same_v<T, Float16>) {
    const auto values = load_half_precision<hwy::float16_t>(from);
    if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) return values;
    // Where Highway converts in software, it reads NaN and Inf as numbers from 65,536 up.
    const auto special = hn::Or(values, hn::Set(lanes, std::numeric_limits<float>::infinity()));
    return hn::IfThenElse(hn::Ge(hn::Abs(values), hn::Set(lanes, 65536.0F)), special, values);
  } else if constexpr (std::is_same_v<T, Boolean>) {
    return hn::Min(load(reinterpret_cast<const std::uint8_t*>(from)), hn::Set(lanes, 1.0F));
  } else {
    const hn::RebindToSigned<Floats> integers;
    return hn::ConvertTo(lanes, hn::PromoteTo(integers, hn::LoadU(hn::Rebind<T, Floats>(), from)));
  }
}

/// Two vectors' worth of elements, in any order.
template <typename T>
HWY_INLINE void load_pair(const T* from, hn::Vec<Lanes<T>>& a, hn::Vec<Lanes<T>>& b) {
  if constexpr (std::is_same_v<T, BFloat16> && HWY_TARGET != HWY_SCALAR) {
    // A bfloat16 is the upper half of a float32: a shift and a mask need no shuffle.
    const hn::RebindToUnsigned<Floats> words;
    const hn::Repartition<std::underlying_type_t<T>, Floats> halves;
    const auto pairs =
        hn::BitCast(words, hn::LoadU(halves, reinterpret_cast<const std::uint16_t*>(from)));
    a = hn::BitCast(Floats(), hn::ShiftLeft<16>(pairs));
    b = hn::BitCast(Floats(), hn::And(pairs, hn::Set(words, 0xFFFF0000U)));
  } else {
    a = load(from);
    b = load(from + hn::Lanes(Lanes<T>()));
  }
}

/// Adds each lane to `sum` in float64, and its square to `squares` if asked.
template <bool WithSquares, typename Vector>
HWY_INLINE void add(Vector values, hn::Vec<Doubles>& sum, hn::Vec<Doubles>& squares) {
  const Doubles doubles;
  if constexpr (std::is_same_v<hn::TFromV<Vector>, double>) {
    sum = hn::Add(sum, values);
    if constexpr (WithSquares) squares = hn::MulAdd(values, values, squares);
  } else {
#if HWY_TARGET == HWY_SCALAR
    add<WithSquares>(hn::PromoteTo(doubles, values), sum, squares);
#else
    const hn::Half<Floats> half;
    const auto lower = hn::PromoteTo(doubles, hn::LowerHalf(half, values));
    const auto upper = hn::PromoteTo(doubles, hn::UpperHalf(half, values));
    sum = hn::Add(sum, hn::Add(lower, upper));
    if constexpr (WithSquares) {
      squares = hn::Add(squares, hn::MulAdd(lower, lower, hn::Mul(upper, upper)));
    }
#endif
  }
}

struct Moments {
  Summary summary;
  double sum_squares = 0;
};

/// Reduces whole pairs of vectors. Unless `Masked`, it takes every element to be finite.
template <bool Masked, bool WithSquares, typename T>
HWY_INLINE Moments reduce_block(const T* data, std::size_t size) {
  const Lanes<T> lanes;
  const Doubles doubles;
  const std::size_t width = hn::Lanes(lanes);
  const auto highest = hn::Set(lanes, std::numeric_limits<hn::TFromD<Lanes<T>>>::infinity());
  const auto lowest = hn::Neg(highest);
  auto min = highest;
  auto max = lowest;
  auto sum = hn::Zero(doubles);
  auto other_sum = sum;  // A second chain of additions, to hide their latency.
  auto squares = sum;
  std::size_t finite = Masked ? 0 : size;
  std::size_t nans = 0;

  for (std::size_t i = 0; i < size; i += 2 * width) {
    for (std::size_t line = 0; line < 2 * width * sizeof(T); line += cache_line_bytes) {
      prefetch(data + i, prefetch_bytes + line);
    }
    auto a = hn::Zero(lanes);
    auto b = hn::Zero(lanes);
    load_pair(data + i, a, b);
    if constexpr (Masked) {
      const auto keep_a = hn::IsFinite(a);
      const auto keep_b = hn::IsFinite(b);
      finite += hn::CountTrue(lanes, keep_a) + hn::CountTrue(lanes, keep_b);
      nans += hn::CountTrue(lanes, hn::IsNaN(a)) + hn::CountTrue(lanes, hn::IsNaN(b));
      min = hn::Min(
          min, hn::Min(hn::IfThenElse(keep_a, a, highest), hn::IfThenElse(keep_b, b, highest)));
      max = hn::Max(max,
                    hn::Max(hn::IfThenElse(keep_a, a, lowest), hn::IfThenElse(keep_b, b, lowest)));
      a = hn::IfThenElseZero(keep_a, a);
      b = hn::IfThenElseZero(keep_b, b);
    } else {
      min = hn::Min(min, hn::Min(a, b));
      max = hn::Max(max, hn::Max(a, b));
    }
    add<WithSquares>(a, sum, squares);
    add<WithSquares>(b, other_sum, squares);
  }
  return {.summary = {.sum = hn::GetLane(hn::SumOfLanes(doubles, hn::Add(sum, other_sum))),
                      .count = static_cast<double>(finite),
                      .nan_count = static_cast<double>(nans),
                      .inf_count = static_cast<double>(size - finite - nans),
                      .min = hn::GetLane(hn::MinOfLanes(lanes, min)),
                      .max = hn::GetLane(hn::MaxOfLanes(lanes, max))},
          .sum_squares = WithSquares ? hn::GetLane(hn::SumOfLanes(doubles, squares)) : 0};
}

/// A NaN or Inf always shows in the sum, so each block runs unmasked first, and only one whose sum
/// is not finite runs again.
template <bool WithSquares, typename T>
void reduce(const Run& run, Summary& summary, double& sum_squares) {
  constexpr bool always_finite = std::is_integral_v<T> || std::is_same_v<T, Boolean>;
  const T* data = static_cast<const T*>(run.data);
  const std::size_t whole = run.size - run.size % (2 * hn::Lanes(Lanes<T>()));
  Moments total{summary, sum_squares};
  for (std::size_t i = 0; i < whole; i += block_size) {
    const std::size_t size = std::min(block_size, whole - i);
    Moments block = reduce_block<false, WithSquares>(data + i, size);
    if constexpr (!always_finite) {
      if (!std::isfinite(block.summary.sum))
        block = reduce_block<true, WithSquares>(data + i, size);
    }
    merge(total.summary, block.summary);
    total.sum_squares += block.sum_squares;
  }
  for (std::size_t i = whole; i < run.size; ++i) {
    const Summary one = summary_of(element<T>(data + i, 0));
    merge(total.summary, one);
    if constexpr (WithSquares) total.sum_squares += one.sum * one.sum;
  }
  summary = total.summary;
  sum_squares = total.sum_squares;
}

template <typename T>
void widen_as(const Run& run, float* out) {
  const T* data = static_cast<const T*>(run.data);
  const std::size_t width = hn::Lanes(Floats());
  std::size_t i = 0;
  for (; i + width <= run.size; i += width) hn::StoreU(load(data + i), Floats(), out + i);
  for (; i < run.size; ++i) out[i] = static_cast<float>(element<T>(data + i, 0));
}

void summarize_run(const Run& run, Summary& summary) {
  double unused = 0;
  visit(run.dtype, [&]<typename T>(T) {
    if constexpr (fits_float32<T> || std::is_same_v<T, double>) {
      reduce<false, T>(run, summary, unused);
    }
  });
}

void summarize_run_with_squares(const Run& run, Summary& summary, double& sum_squares) {
  if (run.dtype == DType::float32) {
    reduce<true, float>(run, summary, sum_squares);
  } else {
    reduce<true, double>(run, summary, sum_squares);
  }
}

void widen_run(const Run& run, float* out) {
  visit(run.dtype, [&]<typename T>(T) {
    if constexpr (fits_float32<T>) widen_as<T>(run, out);
  });
}

}  // namespace
}  // namespace rankmeter::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankmeter::detail::simd {

HWY_EXPORT(summarize_run);
HWY_EXPORT(summarize_run_with_squares);
HWY_EXPORT(widen_run);

void summarize(const Run& run, Summary& summary) {
  HWY_DYNAMIC_DISPATCH(summarize_run)(run, summary);
}

void summarize_with_squares(const Run& run, Summary& summary, double& sum_squares) {
  HWY_DYNAMIC_DISPATCH(summarize_run_with_squares)(run, summary, sum_squares);
}

void widen(const Run& run, float* out) { HWY_DYNAMIC_DISPATCH(widen_run)(run, out); }

std::int64_t compiled_targets() { return HWY_TARGETS; }

}  // namespace rankmeter::detail::simd
#endif
