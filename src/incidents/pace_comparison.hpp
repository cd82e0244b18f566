#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "incidents/pace.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter::detail {

/// One rank's part in finding out who is slow in one timer. The ranks find their median, take those
/// near it as the ordinary ones, and each measures itself against those. That takes a few sums over
/// the ranks, whose sizes do not depend on their number. The caller carries them.
class PaceComparison {
 public:
  explicit PaceComparison(Pace& pace);

  /// Equal on all ranks.
  [[nodiscard]] bool done() const { return round_ == Round::done; }
  /// This rank's terms of the next sums, and then the sums.
  [[nodiscard]] std::vector<double> terms() const;
  void take(std::span<const double> sums);

  /// Once it is done: whether this rank is slow. The result lacks the meter, the rank and the host.
  [[nodiscard]] const std::optional<SlowRank>& verdict() const { return verdict_; }

 private:
  enum class Round : std::uint8_t { coarse_median, fine_median, centre, baseline, done };

  void narrow(std::span<const double> counts);
  [[nodiscard]] bool is_ordinary() const;
  void conclude(std::span<const double> sums);
  /// How many of the latest levels show that this rank is slow, or 0.
  [[nodiscard]] std::size_t slow_windows(double noise) const;
  [[nodiscard]] double noise_against(double ordinary_ranks) const;
  [[nodiscard]] SlowRank describe(std::size_t slow) const;

  Pace& pace_;
  bool wish_;
  std::span<const Pace::Window> recent_;  // Empty if this rank takes no part.
  double share_ = 0;                      // Its latest level against the mean of all ranks.

  // These are equal on all ranks.
  Round round_ = Round::coarse_median;
  double ranks_ = 0;
  double noise_ = 0;  // Of one rank's time, as a level.
  double jumps_ = 0;  // How many the noise is known from.
  double low_;        // The median lies within `width_` above it.
  double width_;
  double centre_ = 0;

  // For the last of `recent_`: the ordinary ranks' mean time, and this rank's level against it.
  std::vector<double> baselines_;
  std::vector<double> levels_;
  std::optional<SlowRank> verdict_;
};

}  // namespace rankmeter::detail
