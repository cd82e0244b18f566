#include "summaries/mean_table.hpp"

#include <limits>

namespace rankmeter::detail {
namespace {

// Enough for the other ranks' NaNs of the same step to join an alert.
constexpr Seconds alert_patience{2};
constexpr std::size_t max_open_points = 1 << 20;
constexpr std::size_t max_incomplete_points = 1 << 16;

PointKey end_of_curve(PointKey key) {
  key.step = key.repeat = std::numeric_limits<std::int64_t>::max();
  return key;
}

}  // namespace

void MeanTable::add(const PointKey& key, const Tally& tally, SteadyTime now) {
  Point& point = open_.try_emplace(key, Point{.since = now}).first->second;
  if (const auto earlier = incomplete_.extract(key)) point.tally = earlier.mapped();
  if (point.tally.bad_ranks() == 0 && tally.bad_ranks() > 0) unalerted_.emplace(key, now);
  point.tally.merge(tally);
}

MeanTable::Settled MeanTable::take(double flushes, SteadyTime now) {
  const auto is_settled = [&](const Point& point) {
    return point.tally.ranks() >= ranks_ || point.tally.flushes() < flushes ||
           now - point.since >= patience_ || open_.size() > max_open_points;
  };
  Settled settled;
  std::erase_if(unalerted_, [&](const auto& bad) {
    const Point& point = open_.at(bad.first);
    if (!is_settled(point) && now - bad.second < alert_patience) return false;
    settled.alerts.push_back(point.tally.alert(bad.first));
    return true;
  });
  for (auto place = open_.begin(); place != open_.end();) {
    const auto& [key, point] = *place;
    if (!is_settled(point)) {
      place = open_.upper_bound(end_of_curve(key));
      continue;
    }
    settled.points.push_back(point.tally.point(key));
    if (point.tally.ranks() < ranks_) remember(key, point.tally);
    place = open_.erase(place);
  }
  return settled;
}

void MeanTable::remember(const PointKey& key, const Tally& tally) {
  incomplete_[key] = tally;
  incomplete_order_.push_back(key);
  if (incomplete_order_.size() <= max_incomplete_points) return;
  incomplete_.erase(incomplete_order_.front());
  incomplete_order_.pop_front();
}

}  // namespace rankmeter::detail
