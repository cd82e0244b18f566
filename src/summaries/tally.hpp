// What the ranks have given for one point, and which point that is.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>

#include "comm/peers.hpp"
#include "summaries/scalar_point.hpp"

namespace rankmeter::detail {

/// They sort by curve, and within a curve by step.
struct PointKey {
  std::string tag{};
  std::string sub_run{};
  std::int64_t step = 0;
  std::int64_t repeat = 0;  ///< How often the rank had written this curve at this step before.

  auto operator<=>(const PointKey&) const = default;
  static auto members(auto& key) { return std::tie(key.tag, key.sub_run, key.step, key.repeat); }
};

/// The values of some ranks, one from each. It is kept in the form that an all-reduce merges.
class Tally {
 public:
  Tally() { maxima_.fill(none); }
  /// That rank's value, which came after so many of its flushes.
  Tally(const ScalarPoint& point, int rank, std::int64_t flushes);

  void merge(const Tally& other);
  void pack(Reduction& into) const;
  /// The one at that place among those that were packed.
  static Tally unpack(const Reduction& from, std::size_t place);

  [[nodiscard]] int ranks() const { return static_cast<int>(sums_[finite]) + bad_ranks(); }
  [[nodiscard]] int bad_ranks() const { return static_cast<int>(sums_[nans] + sums_[infs]); }
  /// The fewest flushes that came before any of the values.
  [[nodiscard]] double flushes() const { return -maxima_[negated_flushes]; }
  /// The mean of the finite values; with none, a NaN or an infinity.
  [[nodiscard]] ScalarPoint point(const PointKey& key) const;
  /// If there are `bad_ranks`. It lacks the host and the number of all ranks.
  [[nodiscard]] Alert alert(const PointKey& key) const;

 private:
  enum Sum : std::uint8_t { total, finite, nans, infs, signs_of_infs, sum_count };
  enum Maximum : std::uint8_t { time, style, negated_flushes, negated_bad_rank, maximum_count };
  static constexpr double none = -0x1p1000;

  std::array<double, sum_count> sums_{};
  std::array<double, maximum_count> maxima_{};
};

using Tallies = std::map<PointKey, Tally>;

/// Collective. The points that any rank has, merged over the ranks. If all have the same, it takes
/// four all-reduces, however many the points are.
Tallies merge_over_ranks(Peers& peers, const Tallies& own);

/// Tells a rank's writes of one curve at one step apart, so that each rank's second meets the
/// others' second. It remembers the last 131,072 points at least. Not thread-safe.
class Repeats {
 public:
  PointKey key_of(const ScalarPoint& point);

 private:
  using Counts = std::unordered_map<std::size_t, std::int64_t>;  // By a hash of curve and step.

  Counts recent_;
  Counts older_;
};

}  // namespace rankmeter::detail
