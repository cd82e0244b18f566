#include "kernels/cpu/pair_counter.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <span>

#include "kernels/cpu/pieces.hpp"
#include "kernels/cpu/simd.hpp"

namespace rankmeter::detail {
namespace {

/// The range for values like these, with room for some that are three times as large. It is 0 if
/// they give no hint.
int first_slot_for(std::span<const float> values) {
  constexpr int room = 12;
  // The slots below and above these are not a factor of 1.1 wide.
  constexpr int lowest = 2;
  constexpr int highest = BucketCounter::slots_per_sign - 3;
  float largest = 0;
  for (const float value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  if (largest == 0) return 0;
  const auto slot = static_cast<int>(bucket_of(largest) - edge_count / 2);
  return std::max(std::min(slot + room, highest) + 1 - PairCounter::range, lowest);
}

}  // namespace

bool PairCounter::suits(std::int64_t size) {
  // With fewer lanes, the logarithms cost more than the increments that they save.
  return size >= 1 << 19 && size <= std::int64_t{1} << 32 && simd::float_lanes() == 16;
}

void PairCounter::count(const Run& run, Moments& moments) {
  assert(run.size <= max_piece);
  const auto pass_on = [&] {
    with_span(run, [&](auto values) { exact_.count(values); });
    simd::measure(run, Squares::about_zero, moments);
  };
  if (run.dtype != DType::float32) return pass_on();
  if (pieces_to_pass_on_ > 0) {
    --pieces_to_pass_on_;
    return pass_on();
  }
  constexpr int pieces_between_tries = 63;
  const std::span piece(static_cast<const float*>(run.data), run.size);
  if (first_slot_ == 0) first_slot_ = first_slot_for(piece);
  if (first_slot_ == 0) {
    pieces_to_pass_on_ = pieces_between_tries;
    return pass_on();
  }

  const std::size_t others =
      simd::count_pairs(piece, first_slot_, counts_.data(), others_.data(), moments);
  exact_.count(std::span<const float>(others_.data(), others));
  // Such as the zeros of a sparse gradient, which would be handled twice.
  if (others > piece.size() / 8) pieces_to_pass_on_ = pieces_between_tries;
}

void PairCounter::finish() {
  std::array<std::uint64_t, codes> totals{};
  for (std::size_t first = 0; first < codes; ++first) {
    std::uint64_t row = 0;
    for (std::size_t second = 0; second < codes; ++second) {
      const std::uint32_t count = counts_[first * codes + second];
      row += count;
      totals[second] += count;
    }
    totals[first] += row;
  }
  for (std::size_t code = 0; code < no_code; ++code) {
    exact_.add(static_cast<std::size_t>(first_slot_) + code / 2, code % 2 == 1, totals[code]);
  }
}

}  // namespace rankmeter::detail
