// One rank's recent times in one timer, and whether they call for a comparison.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace rankmeter::detail {

/// What counts as slow. A level is the logarithm of a ratio of times.
///
/// A rank must be slower in each of five windows, and on average by `slow_ratio`, spikes left out;
/// or in each of three by 1.6, and at least `slow_ratio`. The lag must also exceed five standard
/// errors of the timer's noise. It is measured against the ranks near the median, so a very slow
/// rank hides no other, and one fast rank among three or more makes nobody slow.
///
/// In seeded simulations with Gaussian jitter, a rank that is 20% slow is named within five windows
/// this often, and otherwise some windows later:
///
///   ranks  slow     1% jitter  5% jitter  5%, from the run's first window
///   64     1 to 32  100%       99%        99%
///   4      1        100%       96%        76%
///   3      1        100%       93%        64%
///   2      1        100%       72%        41%
///
/// With 5% jitter and no slow rank, none of 40 runs of 10,000 windows named one of 64 ranks, and
/// one run in 100 named one of two or three. A rank that stays a little below `slow_ratio` is named
/// some day, when jitter carries it over.
struct SlowRule {
  /// A rank is named for this many windows at `level`, or for the fewer ones at `gross_level`.
  static constexpr std::size_t windows = 5;
  static constexpr std::size_t gross_windows = 3;
  /// Where the noise leaves `windows` in doubt, this many may settle it.
  static constexpr std::size_t long_windows = 10;
  /// A smaller lag is of no consequence, whatever its ratio.
  static constexpr double lag_seconds = 0.0005;
  /// A shorter time counts as this, so that it has a logarithm.
  static constexpr double least_seconds = 1e-9;

  explicit SlowRule(double ratio);

  /// The mean of some levels, in which a spike counts as the lowest of them. `noise` is one level's
  /// standard deviation.
  [[nodiscard]] double steady_mean(std::span<const double> levels, double noise) const;

  double level;
  double gross_level;
};

/// A rank knows only its own time and the sum of all, in which slow ranks hide each other. So it
/// can only suspect itself, one window before it could be named, and a `PaceComparison` decides.
class Pace {
 public:
  struct Window {
    std::int64_t step = 0;
    double seconds = 0;
    double others_seconds = 0;  ///< The other ranks' mean.
    double level = 0;           ///< Against that.
    int ranks = 0;
  };

  explicit Pace(SlowRule rule) : rule_(rule) {}

  /// `total_seconds` is the sum of that many ranks' own means.
  void add(std::int64_t step, std::optional<double> own_seconds, double total_seconds, int ranks);
  /// Drops the windows, and keeps what comparisons have shown.
  void forget();

  [[nodiscard]] bool suspects() const { return suspects_; }
  /// At the start of a comparison: whether this rank wants it, now or a window ago.
  bool take_wish();

  /// What a comparison found. `offset` turns a level against all other ranks into one against the
  /// ordinary ranks, and `ordinary` says whether this is one of those.
  void learn(double offset, bool ordinary);
  /// This rank has been named. It asks once more, for the sake of those that it may have hidden.
  void retire();
  [[nodiscard]] bool retired() const { return retired_; }

  [[nodiscard]] const SlowRule& rule() const { return rule_; }
  /// The latest windows, as far back as this rank timed each. The oldest is first.
  [[nodiscard]] std::span<const Window> windows() const { return windows_; }
  /// The standard deviation of a level in some windows. A lasting change hardly adds to it.
  static double noise_of(std::span<const Window> windows);
  /// The same for the time before the windows in question. It errs low while that is short.
  [[nodiscard]] double usual_noise() const;

 private:
  /// How far off this rank's level is, if that is enough to ask.
  [[nodiscard]] std::optional<double> doubt() const;

  SlowRule rule_;
  std::vector<Window> windows_;
  double offset_ = 0;
  bool ordinary_ = false;
  bool retired_ = false;
  bool asks_once_more_ = false;
  bool suspects_ = false;
  bool suspected_ = false;

  // A rank that is cleared again and again asks ever more rarely, unless it gets slower.
  int times_cleared_ = 0;
  int resting_windows_ = 0;
  double cleared_doubt_ = 0;
};

}  // namespace rankmeter::detail
