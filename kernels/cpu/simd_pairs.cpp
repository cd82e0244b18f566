// The loop of `PairCounter`.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/pair_counter.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/cpu/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd_pairs.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each target.
// Only after foreach_target.h:
#include <hwy/highway.h>

#include "kernels/cpu/simd_loads.hpp"

HWY_BEFORE_NAMESPACE();
namespace rankmeter::detail::simd::HWY_NAMESPACE {
namespace {

using Integers = hn::RebindToUnsigned<Floats>;

/// The logarithm to the base 1.1 from 1 to 2, within 0.0015: a least-squares fit, lowest power
/// first.
constexpr std::array logarithm{-18.157843F, 29.296392F, -15.134496F, 4.5730506F, -0.5756192F};
constexpr double slots_per_octave = 7.272540897341713;
/// With this added, a float's lowest bits hold a place in the range in fixed point.
constexpr float fixed_point = 0x1p12F;
constexpr int fraction_bits = 11;
/// 1/256 of a slot, on each side of an edge. With its roundings, a place is off by less than 1/400.
constexpr std::uint32_t margin = 8;

/// The place of a float whose exponent field and logarithm are both 0. It is moved up by the
/// margin, so that the places on both sides of an edge are the first of a slot.
float origin_of(int first_slot) {
  const double start = histogram_edges()[edge_count / 2 + static_cast<std::size_t>(first_slot) - 1];
  const double place = logarithm[0] - (127 + std::log2(start)) * slots_per_octave;
  return static_cast<float>(fixed_point + place + std::ldexp(margin, -fraction_bits));
}

/// Sets a bit of `unsure` for each value that gets no code.
HWY_INLINE hn::Vec<Integers> codes_of(const float* values, float origin, std::uint8_t* unsure) {
  const Floats floats;
  const Integers integers;
  const auto bits = hn::BitCast(integers, hn::LoadU(floats, values));
  const auto exponent =
      hn::BitCast(hn::RebindToSigned<Floats>(), hn::ShiftRight<24>(hn::Add(bits, bits)));
  const auto mantissa = hn::BitCast(
      floats, hn::Or(hn::And(bits, hn::Set(integers, 0x7fffff)), hn::Set(integers, 0x3f800000)));
  auto slope = hn::MulAdd(hn::Set(floats, logarithm[4]), mantissa, hn::Set(floats, logarithm[3]));
  slope = hn::MulAdd(slope, mantissa, hn::Set(floats, logarithm[2]));
  slope = hn::MulAdd(slope, mantissa, hn::Set(floats, logarithm[1]));
  const auto octaves =
      hn::MulAdd(hn::ConvertTo(floats, exponent),
                 hn::Set(floats, static_cast<float>(slots_per_octave)), hn::Set(floats, origin));
  const auto fixed = hn::BitCast(integers, hn::MulAdd(slope, mantissa, octaves));
  // A place outside the range, on either side, becomes its end, which is an edge.
  const auto place =
      hn::Min(hn::Sub(fixed, hn::Set(integers, std::bit_cast<std::uint32_t>(fixed_point))),
              hn::Set(integers, PairCounter::range << fraction_bits));
  const auto near_edge = hn::Eq(
      hn::And(place, hn::Set(integers, (1U << fraction_bits) - 2 * margin)), hn::Zero(integers));
  hn::StoreMaskBits(integers, near_edge, unsure);
  const auto slot = hn::ShiftRight<fraction_bits>(place);
  return hn::IfThenElse(near_edge, hn::Set(integers, PairCounter::no_code),
                        hn::Add(hn::Add(slot, slot), hn::ShiftRight<31>(bits)));
}

/// The statistics of values that are taken to be finite. A NaN or an Inf shows in the sum.
template <typename Sums, typename Extremes>
HWY_INLINE void add(const float* values, Sums& sum, Sums& squares, Extremes& min, Extremes& max) {
  const hn::Rebind<float, Doubles> half;
  const auto lower = hn::PromoteTo(Doubles(), hn::LoadU(half, values));
  const auto upper = hn::PromoteTo(Doubles(), hn::LoadU(half, values + hn::Lanes(half)));
  sum = hn::Add(sum, hn::Add(lower, upper));
  squares = hn::MulAdd(lower, lower, hn::MulAdd(upper, upper, squares));
  min = hn::Min(min, hn::LoadU(Floats(), values));
  max = hn::Max(max, hn::LoadU(Floats(), values));
}

std::size_t count_run(std::span<const float> values, int first_slot, std::uint32_t* counts,
                      float* others, Moments& moments) {
  const Integers integers;
  const Floats floats;
  const Doubles doubles;
  const std::size_t width = hn::Lanes(integers);
  // A vector must have whole bytes of `unsure`, and two of them a part of one word.
  constexpr std::size_t word_bits = 64;
  const bool fits = width % 8 == 0 && word_bits % (2 * width) == 0;
  const std::size_t whole = fits ? values.size() - values.size() % word_bits : 0;
  const float origin = origin_of(first_slot);
  HWY_ALIGN std::uint32_t pairs[PairCounter::max_piece / 2];  // NOLINT(*-avoid-c-arrays)
  std::array<std::uint64_t, PairCounter::max_piece / word_bits> unsure{};
  auto* const unsure_bytes = reinterpret_cast<std::uint8_t*>(unsure.data());
  auto sum = hn::Zero(doubles);
  auto squares = sum;
  auto min = hn::Set(floats, std::numeric_limits<float>::infinity());
  auto max = hn::Neg(min);

  // The increments trail the codes by some vectors, so that the scalar and the vector units work
  // at once and neither waits for the other.
  const std::size_t lag = 8 * width;
  for (std::size_t i = 0; i < whole + lag; i += 2 * width) {
    if (i < whole) {
      prefetch(&values[i], 2 * prefetch_bytes);
      prefetch(&values[i + width], 2 * prefetch_bytes);
      add(&values[i], sum, squares, min, max);
      add(&values[i + width], sum, squares, min, max);
      const auto first = codes_of(&values[i], origin, unsure_bytes + i / 8);
      const auto second = codes_of(&values[i + width], origin, unsure_bytes + (i + width) / 8);
      hn::Store(hn::Add(hn::Mul(first, hn::Set(integers, PairCounter::codes)), second), integers,
                pairs + i / 2);
    }
    if (i < lag) continue;
    const std::uint32_t* const due = pairs + (i - lag) / 2;
#pragma GCC unroll 16
    for (std::size_t j = 0; j < width; ++j) ++counts[due[j]];
  }

  const Summary summary{.sum = hn::GetLane(hn::SumOfLanes(doubles, sum)),
                        .count = static_cast<double>(whole),
                        .min = hn::GetLane(hn::MinOfLanes(floats, min)),
                        .max = hn::GetLane(hn::MaxOfLanes(floats, max))};
  if (whole == values.size() && std::isfinite(summary.sum)) {
    merge(moments, {summary, summary.count, hn::GetLane(hn::SumOfLanes(doubles, squares))},
          Squares::about_zero);
  } else {
    measure({values.data(), DType::float32, values.size()}, Squares::about_zero, moments);
  }

  float* next = others;
  for (std::size_t word = 0; word < whole / word_bits; ++word) {
    // Few words have more than two, so this loop's end is seldom mispredicted.
    std::uint64_t set = unsure[word];
    do {
#pragma GCC unroll 2
      for (int turn = 0; turn < 2; ++turn, set &= set - 1) {
        const int lowest = std::countr_zero(set | std::uint64_t{1} << (word_bits - 1));
        *next = values[word * word_bits + static_cast<std::size_t>(lowest)];
        next += set != 0 ? 1 : 0;
      }
    } while (set != 0);
  }
  return static_cast<std::size_t>(std::ranges::copy(values.subspan(whole), next).out - others);
}

std::size_t count_lanes() { return hn::Lanes(Floats()); }

}  // namespace
}  // namespace rankmeter::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankmeter::detail::simd {

HWY_EXPORT(count_run);
HWY_EXPORT(count_lanes);

std::size_t count_pairs(std::span<const float> values, int first_slot, std::uint32_t* counts,
                        float* others, Moments& moments) {
  return HWY_DYNAMIC_DISPATCH(count_run)(values, first_slot, counts, others, moments);
}

std::size_t float_lanes() { return HWY_DYNAMIC_DISPATCH(count_lanes)(); }

}  // namespace rankmeter::detail::simd
#endif
