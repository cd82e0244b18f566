#include "incidents/pace_comparison.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>

namespace rankmeter::detail {
namespace {

/// The median's share cannot be above log 2. Two rounds of bins find it to 0.5%.
constexpr double lowest_share = -11;
constexpr double highest_share = 1;
constexpr std::size_t bins = 48;

/// What follows the bins in the first round.
enum Extra : std::uint8_t {
  askers = bins,
  takers,
  noises,
  latest_noises,
  jumps,
  first_round_terms
};

/// So far back the first slow window is found, if the comparison comes late.
constexpr std::size_t compared_windows = 16;
/// The noise is judged by about this many windows of all ranks together.
constexpr std::size_t pooled_windows = 320;

template <typename T>
std::span<const T> last(std::span<const T> all, std::size_t count) {
  return all.last(std::min(count, all.size()));
}

}  // namespace

PaceComparison::PaceComparison(Pace& pace)
    : pace_(pace),
      wish_(pace.take_wish()),
      low_(lowest_share),
      width_(highest_share - lowest_share) {
  if (pace.windows().size() < SlowRule::gross_windows) return;
  // One that is known to be far off would only drag the median, past a slow rank among three.
  if (pace.retired() && pace.windows().back().level >= pace.rule().gross_level) return;
  recent_ = last(pace.windows(), compared_windows);
  const std::span latest = last(recent_, SlowRule::windows);
  for (const Pace::Window& window : latest) {
    const double total = window.seconds + window.others_seconds * (window.ranks - 1);
    share_ += std::log(window.seconds * window.ranks / total);
  }
  share_ = std::max(share_ / static_cast<double>(latest.size()), lowest_share);
}

std::vector<double> PaceComparison::terms() const {
  assert(!done());
  if (round_ == Round::centre)
    return is_ordinary() ? std::vector{1.0, share_} : std::vector{0.0, 0.0};
  if (round_ == Round::baseline) {
    // For each window, from the latest back: a count and a time.
    std::vector<double> terms(2 * compared_windows);
    for (std::size_t age = 0; is_ordinary() && age < recent_.size(); ++age) {
      terms[2 * age] = 1;
      terms[2 * age + 1] = recent_[recent_.size() - 1 - age].seconds;
    }
    return terms;
  }
  const bool first = round_ == Round::coarse_median;
  std::vector<double> terms(first ? std::size_t{first_round_terms} : bins);
  if (first) terms[askers] = wish_ ? 1 : 0;
  if (recent_.empty()) return terms;
  terms[static_cast<std::size_t>(std::clamp((share_ - low_) / width_ * bins, 0.0, bins - 1.0))] = 1;
  if (first) {
    const auto ranks = static_cast<std::size_t>(recent_.back().ranks);
    const std::span pooled =
        last(pace_.windows(), std::max(SlowRule::windows, pooled_windows / ranks));
    const double own_part = std::sqrt(1 - 1.0 / recent_.back().ranks);  // The rest is the others'.
    terms[takers] = 1;
    terms[noises] = own_part * Pace::noise_of(pooled);
    terms[latest_noises] = own_part * Pace::noise_of(last(pooled, SlowRule::windows));
    terms[jumps] = static_cast<double>(pooled.size() - 1);
  }
  return terms;
}

void PaceComparison::take(std::span<const double> sums) {
  switch (round_) {
    case Round::coarse_median:
      ranks_ = sums[takers];
      if (sums[askers] == 0 || ranks_ < 2) {
        round_ = Round::done;
        return;
      }
      // The latest windows alone say little, unless the timer has just become much noisier.
      noise_ = std::max(sums[noises], 0.7 * sums[latest_noises]) / ranks_;
      jumps_ = sums[jumps] * (ranks_ - 1) / ranks_;  // One rank's follow from the others'.
      narrow(sums);
      round_ = Round::fine_median;
      return;
    case Round::fine_median:
      narrow(sums);
      centre_ = low_ + width_ / 2;
      round_ = Round::centre;
      return;
    case Round::centre:
      // With half of the ranks slow, the median is the slowest of the rest and not their middle.
      if (sums[0] > 0) centre_ = sums[1] / sums[0];
      round_ = Round::baseline;
      return;
    case Round::baseline:
      conclude(sums);
      round_ = Round::done;
      return;
    case Round::done:
      assert(false);
  }
}

/// To the bin of the lower median, which is ordinary as long as no more than half are slow.
void PaceComparison::narrow(std::span<const double> counts) {
  std::size_t bin = 0;
  for (double seen = counts[0]; 2 * seen < ranks_ && bin + 1 < bins;) seen += counts[++bin];
  width_ /= bins;
  low_ += static_cast<double>(bin) * width_;
}

bool PaceComparison::is_ordinary() const {
  const double error = noise_ / std::sqrt(SlowRule::windows);
  const double reach = std::max({0.75 * pace_.rule().level, 3 * error, width_});
  return !recent_.empty() && std::abs(share_ - centre_) <= reach;
}

void PaceComparison::conclude(std::span<const double> sums) {
  const bool ordinary = is_ordinary();
  double offset = 0;
  for (std::size_t age = 0; age < recent_.size() && sums[2 * age] > 0; ++age) {
    const Pace::Window& window = recent_[recent_.size() - 1 - age];
    const bool among_others = ordinary && sums[2 * age] > 1;
    const double count = sums[2 * age] - (among_others ? 1 : 0);
    const double total = sums[2 * age + 1] - (among_others ? window.seconds : 0);
    baselines_.insert(baselines_.begin(), std::max(total / count, SlowRule::least_seconds));
    levels_.insert(levels_.begin(), std::log(window.seconds / baselines_.front()));
    if (age < SlowRule::windows) offset += levels_.front() - window.level;
  }
  if (levels_.empty()) return;
  offset /= static_cast<double>(std::min(levels_.size(), SlowRule::windows));
  pace_.learn(sums[0] == recent_.back().ranks ? 0 : offset, ordinary);
  if (ordinary || pace_.retired()) return;
  if (const std::size_t slow = slow_windows(noise_against(sums[0]))) verdict_ = describe(slow);
}

/// The standard deviation of this rank's level, erring high.
double PaceComparison::noise_against(double ordinary_ranks) const {
  const double noise = std::max(noise_, 0.65 * pace_.usual_noise());  // It may be the noisy one.
  // Much noise tends to come with heavy tails, which standard errors understate.
  const double for_tails = 1 + std::clamp(5 * (noise - 0.07), 0.0, 0.5);
  const double for_few_windows = 1 + 1.5 / jumps_;
  return noise * std::sqrt(1 + 1 / ordinary_ranks) * for_tails * for_few_windows;
}

std::size_t PaceComparison::slow_windows(double noise) const {
  const SlowRule& rule = pace_.rule();
  const auto lags = [&](std::size_t windows, double level) {
    const double seconds =
        std::ranges::min(recent_.last(windows), {}, &Pace::Window::seconds).seconds;
    return -seconds * std::expm1(-level) >= SlowRule::lag_seconds;
  };
  for (const std::size_t windows : {SlowRule::windows, SlowRule::long_windows}) {
    const std::span levels = last<double>(levels_, windows);
    if (levels.size() < windows || std::ranges::min(levels) <= 0) break;
    const double level = rule.steady_mean(levels, noise);
    const double bar = std::max(rule.level, 5 * noise / std::sqrt(windows));
    if (level >= bar && lags(windows, level)) return windows;
  }
  const std::span levels = last<double>(levels_, SlowRule::gross_windows);
  const double level = std::ranges::min(levels);
  const bool gross =
      levels.size() == SlowRule::gross_windows && level >= std::max(rule.gross_level, 3 * noise);
  return gross && lags(levels.size(), level) ? levels.size() : 0;
}

SlowRank PaceComparison::describe(std::size_t slow) const {
  // Jitter may have lifted the windows before the first slow one, and the comparison may be late.
  const double bar = pace_.rule().level;
  std::size_t first = levels_.size() - slow;
  while (first + 1 < levels_.size() && levels_[first] < 0.75 * bar) ++first;
  while (first > 0 && levels_[first - 1] >= bar) --first;

  const std::span windows = recent_.last(levels_.size() - first);
  double seconds = 0;
  double baselines = 0;
  for (const Pace::Window& window : windows) seconds += window.seconds;
  for (const double baseline : std::span(baselines_).subspan(first)) baselines += baseline;
  return {.step = windows.front().step,
          .seconds = seconds / static_cast<double>(windows.size()),
          .ratio = seconds / baselines};
}

}  // namespace rankmeter::detail
