// The loop of `figures_of`. It leaves out Σx, and squares in float64, where no float32 overflows.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>

#include "kernels/cpu/elements.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/cpu/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd_figures.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each target.
// Only after foreach_target.h:
#include <hwy/highway.h>

#include "kernels/cpu/simd_loads.hpp"

HWY_BEFORE_NAMESPACE();
namespace rankmeter::detail::simd::HWY_NAMESPACE {
namespace {

/// Between two checks of the squares. A NaN or the hashes make us read that much again, from the L1
/// cache.
constexpr std::size_t block_bytes = 16384;
/// A run of several blocks is read at that many places in turn. The processor then fetches from as
/// many pages at once, which gives one thread a third more of the memory's bandwidth.
constexpr std::size_t max_stripes = 4;
constexpr std::size_t stripe_prefetch_bytes = 2048;

/// `stripes` times `size` contiguous elements, whose starts are that far `apart`.
template <typename T>
struct Block {
  const T* data;
  std::size_t size;
  std::size_t stripes;
  std::size_t apart;
};

/// Adds the lanes' squares to two sums, so that neither waits for the other.
template <typename Vector>
HWY_INLINE void add_squares(Vector values, hn::Vec<Doubles>& first,
                            [[maybe_unused]] hn::Vec<Doubles>& second) {
  if constexpr (std::is_same_v<hn::TFromV<Vector>, double>) {
    first = hn::MulAdd(values, values, first);
  } else {
#if HWY_TARGET == HWY_SCALAR
    add_squares(hn::PromoteTo(Doubles(), values), first, second);
#else
    const hn::Half<Floats> half;
    add_squares(hn::PromoteTo(Doubles(), hn::LowerHalf(half, values)), first, first);
    add_squares(hn::PromoteTo(Doubles(), hn::UpperHalf(half, values)), second, second);
#endif
  }
}

/// Of whole pairs of vectors. Unless `Masked`, it takes every element to be finite.
template <bool Masked, typename T>
HWY_INLINE Figures scan_vectors(const Block<T>& block) {
  const Lanes<T> lanes;
  const Doubles doubles;
  const std::size_t width = hn::Lanes(lanes);
  const auto highest = hn::Set(lanes, std::numeric_limits<hn::TFromD<Lanes<T>>>::infinity());
  const auto lowest = hn::Neg(highest);
  auto min = highest;
  auto max = lowest;
  auto a_lower = hn::Zero(doubles);
  auto a_upper = a_lower;
  auto b_lower = a_lower;
  auto b_upper = a_lower;
  const std::size_t size = block.size * block.stripes;
  std::size_t finite = Masked ? 0 : size;
  std::size_t above = 0;
  std::size_t below = 0;

  for (std::size_t i = 0; i < block.size; i += 2 * width) {
    for (std::size_t stripe = 0; stripe < block.stripes; ++stripe) {
      const T* from = block.data + stripe * block.apart + i;
      for (std::size_t line = 0; line < 2 * width * sizeof(T); line += cache_line_bytes) {
        prefetch(from, stripe_prefetch_bytes + line);
      }
      auto a = hn::Zero(lanes);
      auto b = hn::Zero(lanes);
      load_pair(from, a, b);
      if constexpr (Masked) {
        const auto keep_a = hn::IsFinite(a);
        const auto keep_b = hn::IsFinite(b);
        finite += hn::CountTrue(lanes, keep_a) + hn::CountTrue(lanes, keep_b);
        above +=
            hn::CountTrue(lanes, hn::Eq(a, highest)) + hn::CountTrue(lanes, hn::Eq(b, highest));
        below += hn::CountTrue(lanes, hn::Eq(a, lowest)) + hn::CountTrue(lanes, hn::Eq(b, lowest));
        min = hn::Min(
            min, hn::Min(hn::IfThenElse(keep_a, a, highest), hn::IfThenElse(keep_b, b, highest)));
        max = hn::Max(
            max, hn::Max(hn::IfThenElse(keep_a, a, lowest), hn::IfThenElse(keep_b, b, lowest)));
        a = hn::IfThenElseZero(keep_a, a);
        b = hn::IfThenElseZero(keep_b, b);
      } else {
        min = hn::Min(min, hn::Min(a, b));
        max = hn::Max(max, hn::Max(a, b));
      }
      add_squares(a, a_lower, a_upper);
      add_squares(b, b_lower, b_upper);
    }
  }
  const auto squares = hn::Add(hn::Add(a_lower, a_upper), hn::Add(b_lower, b_upper));
  return {.squares = hn::GetLane(hn::SumOfLanes(doubles, squares)),
          .count = static_cast<double>(finite),
          .min = hn::GetLane(hn::MinOfLanes(lanes, min)),
          .max = hn::GetLane(hn::MaxOfLanes(lanes, max)),
          .nans = static_cast<double>(size - finite - above - below),
          .positive_infs = static_cast<double>(above),
          .negative_infs = static_cast<double>(below)};
}

using Words = hn::ScalableTag<std::uint32_t>;

/// `hash_of` for each lane.
HWY_INLINE hn::Vec<Words> hash_lanes(hn::Vec<Words> bits) {
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(Words(), first_hash_factor));
  bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<15>(bits)), hn::Set(Words(), second_hash_factor));
  return hn::Xor(bits, hn::ShiftRight<16>(bits));
}

template <typename T>
HWY_INLINE hn::Vec<Words> hash_vector(const T* from) {
  const Words words;
  if constexpr (sizeof(T) == 2) {
    const hn::Rebind<std::uint16_t, Words> halves;
    return hash_lanes(
        hn::PromoteTo(words, hn::LoadU(halves, reinterpret_cast<const std::uint16_t*>(from))));
  } else if constexpr (sizeof(T) == 4) {
    return hash_lanes(hn::BitCast(words, hn::LoadU(Floats(), from)));
  } else {
#if HWY_TARGET == HWY_SCALAR
    const auto bits = std::bit_cast<std::array<std::uint32_t, 2>>(*from);
    return hn::Set(words, hash_of(bits[0], bits[1]));
#else
    const auto a = hn::BitCast(words, hn::LoadU(Doubles(), from));
    const auto b = hn::BitCast(words, hn::LoadU(Doubles(), from + hn::Lanes(Doubles())));
    return hash_lanes(hn::Xor(hn::ConcatEven(words, b, a), hash_lanes(hn::ConcatOdd(words, b, a))));
#endif
  }
}

template <typename T>
HWY_INLINE std::uint32_t hash_block(const Block<T>& block) {
  const Words words;
  auto sums = hn::Zero(words);
  for (std::size_t stripe = 0; stripe < block.stripes; ++stripe) {
    for (std::size_t i = 0; i < block.size; i += hn::Lanes(words)) {
      sums = hn::Add(sums, hash_vector(block.data + stripe * block.apart + i));
    }
  }
  // On AVX-512, `SumOfLanes` adds them as signed numbers, which must not overflow.
  std::array<std::uint32_t, hn::MaxLanes(words)> lanes{};
  hn::StoreU(sums, words, lanes.data());
  return std::accumulate(lanes.begin(), lanes.end(), std::uint32_t{0});
}

/// Adds as many of the first elements as make whole pairs of vectors in each stripe, and returns
/// their number.
template <typename T>
std::size_t scan_stripes(std::span<const T> elements, std::size_t stripes, bool hashes,
                         Figures& figures) {
  const std::size_t pair = 2 * hn::Lanes(Lanes<T>());
  const std::size_t apart = elements.size() / (stripes * pair) * pair;
  const std::size_t step = block_bytes / sizeof(T) / stripes;
  for (std::size_t i = 0; i < apart; i += step) {
    const Block<T> block{elements.data() + i, std::min(step, apart - i), stripes, apart};
    Figures found = scan_vectors<false>(block);
    // A NaN or Inf always shows in the squares, so only such a block needs masks.
    if (!std::isfinite(found.squares)) found = scan_vectors<true>(block);
    if (hashes) found.hashes = hash_block(block);
    merge(figures, found);
  }
  return apart * stripes;
}

template <typename T>
void scan_as(std::span<const T> left, bool hashes, Figures& figures) {
  if (left.size_bytes() > 2 * block_bytes) {
    left = left.subspan(scan_stripes(left, max_stripes, hashes, figures));
  }
  left = left.subspan(scan_stripes(left, 1, hashes, figures));
  for (const T& one : left) {
    add(figures, element<T>(&one, 0));
    std::array<std::uint32_t, 2> bits{};
    std::memcpy(bits.data(), &one, sizeof one);
    if (hashes) figures.hashes += hash_of(bits[0], bits[1]);
  }
}

void scan_run(const Run& run, bool hashes, Figures& figures) {
  visit(run.dtype, [&]<typename T>(T) {
    if constexpr (is_floating<T>) {
      scan_as<T>({static_cast<const T*>(run.data), run.size}, hashes, figures);
    }
  });
}

}  // namespace
}  // namespace rankmeter::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankmeter::detail::simd {

HWY_EXPORT(scan_run);

void scan(const Run& run, bool hashes, Figures& figures) {
  HWY_DYNAMIC_DISPATCH(scan_run)(run, hashes, figures);
}

}  // namespace rankmeter::detail::simd
#endif
