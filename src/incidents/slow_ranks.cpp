#include "incidents/slow_ranks.hpp"

#include <algorithm>

namespace rankmeter::detail {

std::optional<SlowRank> SlowRankWatch::observe(const Timing& timing, std::int64_t step) {
  Streak& streak = streaks_[timing.meter];
  const double others = std::max(timing.others_seconds, 1e-9);
  if (!(timing.seconds >= std::max(ratio * others, others + lag_seconds))) {
    streak.length = 0;
    return std::nullopt;
  }
  if (streak.length == 0 || streak.rank != timing.rank) {
    streak.rank = timing.rank;
    streak.length = 0;
    streak.first_step = step;
  }
  streak.length = std::min(streak.length + 1, windows);
  if (streak.length < windows || !streak.named.insert(timing.rank).second) return std::nullopt;
  return SlowRank{.meter = timing.meter,
                  .step = streak.first_step,
                  .rank = timing.rank,
                  .seconds = timing.seconds,
                  .ratio = timing.seconds / others};
}

}  // namespace rankmeter::detail
