// All ranks' watches of one timer on one thread, which makes thousands of windows cheap.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <map>
#include <numbers>
#include <random>
#include <vector>

#include "incidents/pace_comparison.hpp"
#include "rankmeter/options.hpp"

namespace rankmeter::testing {

/// The same numbers with any standard library, whose distributions may differ.
class Jitter {
 public:
  explicit Jitter(unsigned seed) : engine_(seed) {}

  double uniform() { return (static_cast<double>(engine_()) + 0.5) / 0x1p32; }
  double gaussian() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }
  /// Student's t with three degrees of freedom, and a standard deviation of 1.
  double heavy_tailed() {
    double squares = 0;
    for (int i = 0; i < 3; ++i) squares += std::pow(gaussian(), 2);
    return gaussian() / std::sqrt(squares);
  }

 private:
  std::mt19937 engine_;
};

struct PaceSimulation {
  struct Naming {
    int window = 0;
    SlowRank slow;
  };
  struct Outcome {
    std::map<int, Naming> named;  ///< By rank.
    int comparisons = 0;
  };

  int ranks = 64;
  int windows = 0;
  double slow_ratio = Options().slow_ratio;
  int delay = 0;  ///< By how many windows a wish to compare is held up, as on NCCL.

  /// Windows count from 1, and each is one step.
  Outcome run(const std::function<double(int rank, int window)>& seconds) const {
    Outcome outcome;
    std::vector<detail::Pace> paces(ranks, detail::Pace(detail::SlowRule(slow_ratio)));
    std::vector<double> own(ranks);
    std::deque<bool> wishes(delay + 1, false);
    for (int window = 1; window <= windows; ++window) {
      double total = 0;
      for (int rank = 0; rank < ranks; ++rank) total += own[rank] = seconds(rank, window);
      for (int rank = 0; rank < ranks; ++rank) paces[rank].add(window, own[rank], total, ranks);
      if (wishes.front()) compare(paces, window, outcome);
      wishes.pop_front();
      wishes.push_back(std::ranges::any_of(paces, &detail::Pace::suspects));
    }
    return outcome;
  }

 private:
  void compare(std::vector<detail::Pace>& paces, int window, Outcome& outcome) const {
    ++outcome.comparisons;
    std::vector<detail::PaceComparison> parts(paces.begin(), paces.end());
    while (!parts.front().done()) {
      std::vector<double> sums;
      for (const detail::PaceComparison& part : parts) {
        const std::vector<double> terms = part.terms();
        sums.resize(terms.size());
        std::ranges::transform(sums, terms, sums.begin(), std::plus());
      }
      for (detail::PaceComparison& part : parts) part.take(sums);
    }
    for (int rank = 0; rank < ranks; ++rank) {
      if (const auto& slow = parts[rank].verdict()) {
        outcome.named[rank] = {window, *slow};
        paces[rank].retire();
      }
    }
  }
};

}  // namespace rankmeter::testing
