#include "window/points/step_points.hpp"

#include <utility>
#include <vector>

namespace rankmeter::detail {
namespace {

void append(std::vector<double>& to, std::vector<double> words) {
  if (to.empty()) return to.swap(words);
  to.insert(to.end(), words.begin(), words.end());
}

/// Takes all but the first `kept` words.
std::vector<double> cut_off(std::vector<double>& from, std::size_t kept) {
  if (kept == 0) return std::exchange(from, {});
  std::vector<double> rest(from.begin() + static_cast<std::ptrdiff_t>(kept), from.end());
  from.resize(kept);
  return rest;
}

}  // namespace

std::size_t count_steps(const TrackedWindow& tracked) {
  std::size_t steps = 0;
  for (std::size_t i = 0; i < tracked.ticks.size(); ++i) {
    steps += i == 0 || tracked.ticks[i].step != tracked.ticks[i - 1].step ? 1 : 0;
  }
  return steps;
}

OwnPoints::OwnPoints(const TrackedWindow& tracked, MeterTable& meters, const wire::Sender& sender)
    : groups_{PointGroup(of_elements, tracked, meters, sender),
              PointGroup(of_others, tracked, meters, sender)} {}

void OwnPoints::reduce(std::span<const WrittenCurve> curves, std::size_t steps, Peers& peers,
                       ReducedWindow& reduced) const {
  std::array<std::vector<WrittenCurve>, track_groups> grouped;
  for (const WrittenCurve& curve : curves) {
    reduced.points.try_emplace(curve.key->name);
    grouped[group_of(curve.key->name)].push_back(curve);
  }
  if (steps == 0) return;

  const auto& [elements, others] = groups_;
  PointGroup::Layout first = elements.lay_out(std::move(grouped[of_elements]), steps);
  PointGroup::Layout second = others.lay_out(std::move(grouped[of_others]), steps);
  Reduction words = elements.operands(first);
  const std::pair sizes(words.sums.size(), words.maxima.size());
  Reduction more = others.operands(second);
  append(words.sums, std::move(more.sums));
  append(words.maxima, std::move(more.maxima));

  words = peers.all_reduce(std::move(words));
  more = {cut_off(words.sums, sizes.first), cut_off(words.maxima, sizes.second)};
  elements.add_all(std::move(first), std::move(words), peers, reduced);
  others.add_all(std::move(second), std::move(more), peers, reduced);
}

}  // namespace rankmeter::detail
