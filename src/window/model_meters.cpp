#include "window/model_meters.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "meters/kinds.hpp"
#include "model/names.hpp"

namespace rankmeter::detail {
namespace {

/// Takes the entries with private names out of a sorted map or set.
template <typename Sorted>
std::vector<typename Sorted::node_type> take_private(Sorted& sorted) {
  std::vector<typename Sorted::node_type> taken;
  auto next = sorted.lower_bound(std::string(1, private_mark));
  const auto end = sorted.lower_bound(std::string(1, private_mark + 1));
  while (next != end) {
    const auto entry = next++;
    if constexpr (requires { entry->first; }) {
      if (use_of(entry->first)) taken.push_back(sorted.extract(entry));
    } else if (use_of(*entry)) {
      taken.push_back(sorted.extract(entry));
    }
  }
  return taken;
}

Use use_in(const std::string& private_name) { return use_of(private_name).value_or(Use::check); }

/// Two parts of one figure in the same steps, such as two stages' gradients.
Reading together(const Reading& one, const Reading& other) {
  Reading both = joined(one, other);
  if (one.kind != Kind::norm || one.count == 0 || other.count == 0) return both;
  const double longest = std::max(one.span, other.span);
  both.value *= std::sqrt(both.span / longest);
  both.span = longest;
  return both;
}

void add_points(std::vector<StepPoint>& into, const std::vector<StepPoint>& points) {
  for (const StepPoint& point : points) {
    if (point.reading.count == 0) continue;
    const auto place = std::ranges::lower_bound(into, point.step, {}, &StepPoint::step);
    if (place != into.end() && place->step == point.step) {
      place->reading = together(place->reading, point.reading);
    } else {
      into.insert(place, point);
    }
  }
}

void show_curves(ReducedWindow& reduced, const Readings& shown) {
  for (const auto& entry : take_private(reduced.points)) {
    const std::string name(shown_name(entry.key()));
    if (shown.contains(name)) add_points(reduced.points[name], entry.mapped());
  }
  for (auto& entry : take_private(reduced.watched)) {
    const std::string name(shown_name(entry.key()));
    if (!shown.contains(name) || !reduced.points.contains(name)) continue;
    WatchedCurve& curve = reduced.watched[name] = std::move(entry.mapped());
    curve.by_rank = use_in(entry.key()) == Use::activation;
    curve.weights.resize(reduced.points[name].size());
  }
}

}  // namespace

Reading reading_of(std::string_view name, Kind kind, wire::PackedRow row) {
  Reading reading = reading_of(kind, row);
  if (kind != Kind::norm || reading.count == 0 || !use_of(name)) return reading;
  if (reading.weight == 0) {  // All parts were empty.
    return {.kind = kind, .nan_count = reading.nan_count, .inf_count = reading.inf_count};
  }
  const double ranks = row.sums[wire::ranks];
  reading.value /= std::sqrt(ranks);
  reading.weight /= ranks;
  reading.count = std::max<std::int64_t>(1, std::llround(reading.weight));
  return reading;
}

void show_model_meters(ReducedWindow& reduced,
                       const std::function<std::optional<double>(const std::string&)>& own_last) {
  const auto readings = take_private(reduced.report.meters);
  if (readings.empty() && reduced.nonfinite.empty() && reduced.points.empty()) return;
  Readings shown;
  for (const auto& entry : readings) {
    const Reading& reading = entry.mapped();
    if (const Use use = use_in(entry.key()); use == Use::checksum) {
      reduced.checksums[entry.key()] = {reading.min_rank_value == reading.max_rank_value,
                                        own_last(entry.key())};
    } else if (is_shown(use) && reduced.report.contains(shown_name(entry.key()))) {
      reduced.taken_names.emplace_back(shown_name(entry.key()));
    } else if (is_shown(use)) {
      const auto [place, added] = shown.emplace(shown_name(entry.key()), reading);
      if (!added) place->second = together(place->second, reading);
    }
  }
  show_curves(reduced, shown);
  reduced.has_layers = !shown.empty();
  reduced.report.meters.merge(shown);
  for (const auto& entry : take_private(reduced.spanning_last_step)) {
    reduced.spanning_last_step.emplace(shown_name(entry.value()));
  }
  for (std::string& name : reduced.overflowed) {
    if (use_of(name)) name = std::string(shown_name(name));
  }
  for (auto& entry : take_private(reduced.nonfinite)) {
    reduced.nonfinite_in_models.insert(std::move(entry));
  }
}

}  // namespace rankmeter::detail
