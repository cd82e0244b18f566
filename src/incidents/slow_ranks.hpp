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

/// Names each rank, once for each timer, that stays slower than the others. Every rank has one, for
/// its background thread.
///
/// A window costs nothing extra until some rank suspects itself. The next then takes five small
/// all-reduces on the host. With 5% jitter that is 1% of the windows of 64 ranks and 6% of those of
/// two; with 1% jitter, none. On NCCL the wish to compare travels in a later flush, so the name may
/// come up to four windows later. Partial windows do not count, and the count begins anew after
/// them.
class SlowRankWatch {
 public:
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

 private:
  struct Watched {
    explicit Watched(SlowRule rule) : pace(rule) {}

    Pace pace;
    std::set<int> named;
  };

  std::vector<SlowRank> compare_ranks(Peers& peers);

  const SlowRule rule_;
  std::map<std::string, Watched> watched_;
  std::set<std::string> recent_;  // The timers since the last outage: equal on all ranks.
  std::atomic<bool> suspects_ = false;
};

}  // namespace rankmeter::detail
