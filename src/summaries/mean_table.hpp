#pragma once

#include <deque>
#include <map>
#include <vector>

#include "base/clock.hpp"
#include "summaries/tally.hpp"

namespace rankmeter::detail {

/// The primary's points, until it is time to write them. Not thread-safe.
///
/// A point is settled when every rank has given a value, or has flushed since the first value, or
/// once it has waited `patience`. A value that comes even later settles it again, with all its
/// values. A curve's points come out by step, since TensorBoard drops those after a step that goes
/// back.
class MeanTable {
 public:
  struct Settled {
    std::vector<ScalarPoint> points;
    std::vector<Alert> alerts;  ///< One for each bad point, which may be settled only later.
  };

  MeanTable(int ranks, Seconds patience) : ranks_(ranks), patience_(patience) {}

  void add(const PointKey& key, const Tally& tally, SteadyTime now);
  /// Every rank's values have been added as far as its flush of that number.
  Settled take(double flushes, SteadyTime now);

 private:
  struct Point {
    Tally tally{};
    SteadyTime since{};
  };

  void remember(const PointKey& key, const Tally& tally);

  const int ranks_;
  const Seconds patience_;
  std::map<PointKey, Point> open_;
  std::map<PointKey, SteadyTime> unalerted_;  // Some of those, since they went bad.
  Tallies incomplete_;                        // The latest that were settled without some rank.
  std::deque<PointKey> incomplete_order_;
};

}  // namespace rankmeter::detail
