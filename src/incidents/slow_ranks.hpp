#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "comm/peers.hpp"
#include "incidents/pace.hpp"
#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// One timer in one window.
struct TimerFigures {
  std::string meter{};
  std::optional<double> own_seconds{};  ///< This rank's mean, if it timed it.
  double total_seconds = 0;             ///< The sum of all ranks' own means.
  int ranks = 0;                        ///< How many timed it: more than one.
};

/// Names each rank, once for each timer, that stays slower than the others. Every rank has one, for
/// its background thread.
class SlowRankWatch {
 public:
  static constexpr int windows = 3;
  static constexpr double ratio = 2;
  /// A smaller lag is of no consequence, whatever its ratio.
  static constexpr double lag_seconds = 0.002;

  SlowRankWatch() = default;
  /// Takes `Options::slow_ratio`.
  explicit SlowRankWatch(double slow_ratio) : rule_(slow_ratio) {}

  /// Whether this rank wants the ranks to compare at the next window. Thread-safe.
  [[nodiscard]] bool suspects() const { return suspects_; }
  /// For each window that all ranks reduced together, with the same timers and `compare` on all.
  /// Collective only if `compare`. The result lacks the host.
  std::vector<SlowRank> examine(const std::vector<TimerFigures>& timers, std::int64_t step,
                                bool compare, Peers& peers);
  /// After an outage, on every rank: drops the recent windows, but not who was named.
  void forget();

  /// The result lacks the host.
  std::optional<SlowRank> observe(const Timing& timing, std::int64_t step);

 private:
  struct Watched {
    explicit Watched(SlowRule rule) : pace(rule) {}

    Pace pace;
    std::set<int> named;
  };

  std::vector<SlowRank> compare_ranks(Peers& peers);

  struct Streak {
    int rank = -1;
    int length = 0;
    std::int64_t first_step = 0;
    std::set<int> named;
  };

  std::map<std::string, Streak> streaks_;
  const SlowRule rule_{infinity};
  std::map<std::string, Watched> watched_;
  std::set<std::string> recent_;  // The timers since the last outage: equal on all ranks.
  std::atomic<bool> suspects_ = false;
};

}  // namespace rankmeter::detail
