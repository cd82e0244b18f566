// The rule for a spike, on one curve.
#pragma once

#include <cstddef>
#include <deque>
#include <limits>
#include <optional>
#include <set>

namespace rankmeter::detail {

struct Spike {
  double usual = 0;         ///< The median of the steps before it.
  double deviations = 0;    ///< Infinite if those were all 0.
  std::size_t steps = 0;    ///< How many they were.
  double least_weight = 0;  ///< An average over less than this may be so high by chance.
};

/// One curve's recent steps. Their median and their median deviation are hardly moved by the
/// spikes among them, and follow a trend.
///
/// A step is a spike if it lies `height` robust deviations above the median. The robust deviation
/// is 1.4826 times the median distance from the median. Only high values count, and:
/// - It must be a jump, of `height` / 2 times the usual change from step to step, or times the last
///   rise if the curve is climbing. So a curve that stays high is told of once, unless it comes
///   back down. A sharp bend, into a climb of more than the noise in each step, may be a spike.
/// - Two high steps in a row both count if they are on different ranks, and some rank is as usual.
/// - For `mean`, `rms` and `std`, a value with a quarter of the usual weight must lie twice as far
///   out.
/// - On a steep fall the last 16 steps stand in for the 128, with three times their usual change as
///   the deviation.
/// - With a short history, as after a start or an outage, the bar is higher: 1.75 times at step 32,
///   and 1.25 times at step 64.
/// - If most steps have exactly the same value, the deviation is at least 0.2% of it. A ramp from
///   such a flat stretch is known by its second step, so one that starts at a window's last step is
///   a spike.
class SpikeHistory {
 public:
  static constexpr std::size_t length = 128;
  static constexpr std::size_t shortest = 16;  ///< With fewer steps, nothing is a spike.

  struct Step {
    double value = 0;
    double weight = 0;  ///< What such a value is an average over as a rule, if it is one.
    int rank = 0;       ///< Whose value it is.
    double lowest = std::numeric_limits<double>::infinity();  ///< Of any rank.
    std::optional<double> next{};                             ///< The next step's, if it is known.
  };

  /// Adds a step, and says whether it lies `height` robust deviations above those before.
  std::optional<Spike> add(const Step& step, double height);

 private:
  struct Baseline {
    double usual = 0;
    double deviation = 0;
    std::size_t steps = 0;
  };

  std::optional<Spike> judge(const Step& step, double height);
  [[nodiscard]] Baseline baseline() const;
  /// Whether that step goes on with a steady climb, or begins one.
  [[nodiscard]] bool climbs(const Step& step, double height, bool was_high) const;

  std::deque<double> values_;
  std::deque<double> weights_;
  std::deque<double> jumps_;  // The latest distances from step to step, but for those of spikes.
  std::set<int> high_ranks_;  // In the high steps since the last usual one.
  bool last_was_spike_ = false;
};

}  // namespace rankmeter::detail
