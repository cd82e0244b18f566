#include "kernels/cpu/simd.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/cpu/elements.hpp"
#include "kernels/cpu/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each target.
// Only after foreach_target.h:
#include <hwy/highway.h>

#include "kernels/cpu/simd_loads.hpp"

HWY_BEFORE_NAMESPACE();
namespace rankmeter::detail::simd::HWY_NAMESPACE {
namespace {

/// Elements between two checks of the sum: what a NaN makes us read again, from the L1 cache.
constexpr std::size_t block_size = 4096;

/// Adds each lane to `sum` in float64, and its square to `squares` if any are kept. For squares
/// about the mean, both are of the lane less `shift`.
template <Squares Kept, typename Vector>
HWY_INLINE void add(Vector values, hn::Vec<Doubles> shift, hn::Vec<Doubles>& sum,
                    hn::Vec<Doubles>& squares) {
  const Doubles doubles;
  if constexpr (std::is_same_v<hn::TFromV<Vector>, double>) {
    if constexpr (Kept == Squares::about_mean) values = hn::Sub(values, shift);
    sum = hn::Add(sum, values);
    if constexpr (Kept != Squares::none) squares = hn::MulAdd(values, values, squares);
  } else {
#if HWY_TARGET == HWY_SCALAR
    add<Kept>(hn::PromoteTo(doubles, values), shift, sum, squares);
#else
    const hn::Half<Floats> half;
    auto lower = hn::PromoteTo(doubles, hn::LowerHalf(half, values));
    auto upper = hn::PromoteTo(doubles, hn::UpperHalf(half, values));
    if constexpr (Kept == Squares::about_mean) {
      lower = hn::Sub(lower, shift);
      upper = hn::Sub(upper, shift);
    }
    sum = hn::Add(sum, hn::Add(lower, upper));
    if constexpr (Kept != Squares::none) {
      // The next vector waits only for the addition.
      squares = hn::Add(squares, hn::MulAdd(lower, lower, hn::Mul(upper, upper)));
    }
#endif
  }
}

/// Of a block's finite elements, less a shift. The extremes are of the elements themselves.
struct Sums {
  Summary summary;
  double squares = 0;
};

/// Reduces whole pairs of vectors. Unless `Masked`, it takes every element to be finite.
template <bool Masked, Squares Kept, typename T>
HWY_INLINE Sums sum_vectors(const T* data, std::size_t size, double shift) {
  const Lanes<T> lanes;
  const Doubles doubles;
  const std::size_t width = hn::Lanes(lanes);
  const auto highest = hn::Set(lanes, std::numeric_limits<hn::TFromD<Lanes<T>>>::infinity());
  const auto lowest = hn::Neg(highest);
  const auto shifts = hn::Set(doubles, shift);
  auto min = highest;
  auto max = lowest;
  auto sum = hn::Zero(doubles);
  auto other_sum = sum;  // A second chain of additions, to hide their latency.
  auto squares = sum;
  auto other_squares = sum;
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
      const auto neutral = hn::Set(lanes, static_cast<hn::TFromD<Lanes<T>>>(shift));
      a = hn::IfThenElse(keep_a, a, neutral);
      b = hn::IfThenElse(keep_b, b, neutral);
    } else {
      min = hn::Min(min, hn::Min(a, b));
      max = hn::Max(max, hn::Max(a, b));
    }
    add<Kept>(a, shifts, sum, squares);
    add<Kept>(b, shifts, other_sum, other_squares);
  }
  squares = hn::Add(squares, other_squares);
  return {.summary = {.sum = hn::GetLane(hn::SumOfLanes(doubles, hn::Add(sum, other_sum))),
                      .count = static_cast<double>(finite),
                      .nan_count = static_cast<double>(nans),
                      .inf_count = static_cast<double>(size - finite - nans),
                      .min = hn::GetLane(hn::MinOfLanes(lanes, min)),
                      .max = hn::GetLane(hn::MaxOfLanes(lanes, max))},
          .squares = Kept != Squares::none ? hn::GetLane(hn::SumOfLanes(doubles, squares)) : 0};
}

template <Squares Kept, typename T>
HWY_INLINE Sums sum_block(const T* data, std::size_t size, double shift) {
  constexpr bool always_finite = std::is_integral_v<T> || std::is_same_v<T, Boolean>;
  const std::size_t whole = size - size % (2 * hn::Lanes(Lanes<T>()));
  Sums sums;
  if (whole > 0) sums = sum_vectors<false, Kept>(data, whole, shift);
  if constexpr (!always_finite) {
    // A NaN or Inf always shows in the sum, so only such a block needs masks.
    if (!std::isfinite(sums.summary.sum)) sums = sum_vectors<true, Kept>(data, whole, shift);
  }
  for (std::size_t i = whole; i < size; ++i) {
    Summary one = summary_of(element<T>(data + i, 0));
    if constexpr (Kept == Squares::about_mean) one.sum -= shift * one.count;
    merge(sums.summary, one);
    if constexpr (Kept != Squares::none) sums.squares += one.sum * one.sum;
  }
  return sums;
}

template <typename T>
double first_finite(const T* data, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) {
    if (const double value = element<T>(data + i, 0); std::isfinite(value)) return value;
  }
  return 0;
}

/// Squares about the mean are summed about one of the block's own elements. Those are at most
/// `block_size` + 1 times as large, so at most 12 of 53 bits cancel, however far the mean is from
/// 0.
template <Squares Kept, typename T>
void measure_as(const Run& run, Moments& moments) {
  Moments total = moments;
  for (std::size_t i = 0; i < run.size; i += block_size) {
    const T* data = static_cast<const T*>(run.data) + i;
    const std::size_t size = std::min(block_size, run.size - i);
    const double shift = Kept == Squares::about_mean ? first_finite(data, size) : 0;
    auto [summary, squares] = sum_block<Kept>(data, size, shift);
    if (Kept == Squares::about_mean && summary.count > 0) {
      squares = std::max(squares - summary.sum / summary.count * summary.sum, 0.0);
      summary.sum += shift * summary.count;
    }
    merge(total, {summary, summary.count, squares}, Kept);
  }
  moments = total;
}

void measure_run(const Run& run, Squares squares, Moments& moments) {
  visit(run.dtype, [&]<typename T>(T) {
    if constexpr (is_floating<T>) {
      if (squares == Squares::about_zero) return measure_as<Squares::about_zero, T>(run, moments);
      if (squares == Squares::about_mean) return measure_as<Squares::about_mean, T>(run, moments);
    }
    assert(squares == Squares::none);
    if constexpr (fits_float32<T> || is_floating<T>) measure_as<Squares::none, T>(run, moments);
  });
}

template <typename T>
HWY_INLINE hn::Vec<Doubles> load_wide_integers(const T* from) {
  const Doubles doubles;
  const auto integers = hn::LoadU(hn::Rebind<T, Doubles>(), from);
  if constexpr (sizeof(T) == sizeof(double)) {
    return hn::ConvertTo(doubles, integers);
  } else if constexpr (std::is_signed_v<T>) {
    return hn::PromoteTo(doubles, integers);
  } else {
    return hn::ConvertTo(doubles, hn::PromoteTo(hn::RebindToUnsigned<Doubles>(), integers));
  }
}

template <typename T, typename Wide>
void widen_as(const T* data, std::size_t size, Wide* out) {
  const hn::ScalableTag<Wide> lanes;
  const std::size_t whole = size - size % hn::Lanes(lanes);
  for (std::size_t i = 0; i < whole; i += hn::Lanes(lanes)) {
    prefetch(data + i, prefetch_bytes);
    if constexpr (fits_float32<T>) {
      hn::StoreU(load(data + i), lanes, out + i);
    } else {
      hn::StoreU(load_wide_integers(data + i), lanes, out + i);
    }
  }
  for (std::size_t i = whole; i < size; ++i) out[i] = static_cast<Wide>(element<T>(data + i, 0));
}

void widen_run(const Run& run, float* out) {
  visit(run.dtype, [&]<typename T>(T) {
    if constexpr (fits_float32<T>) widen_as(static_cast<const T*>(run.data), run.size, out);
  });
}

void widen_integer_run(const void* data, DType dtype, std::size_t size, double* out) {
  visit(dtype, [&]<typename T>(T) {
    if constexpr (is_wide_integer<T>) widen_as(static_cast<const T*>(data), size, out);
  });
}

}  // namespace
}  // namespace rankmeter::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankmeter::detail::simd {

HWY_EXPORT(measure_run);
HWY_EXPORT(widen_run);
HWY_EXPORT(widen_integer_run);

void measure(const Run& run, Squares squares, Moments& moments) {
  HWY_DYNAMIC_DISPATCH(measure_run)(run, squares, moments);
}

void widen(const Run& run, float* out) { HWY_DYNAMIC_DISPATCH(widen_run)(run, out); }

void widen_integers(const void* data, DType dtype, std::size_t size, double* out) {
  HWY_DYNAMIC_DISPATCH(widen_integer_run)(data, dtype, size, out);
}

std::int64_t compiled_targets() { return HWY_TARGETS; }

}  // namespace rankmeter::detail::simd
#endif
