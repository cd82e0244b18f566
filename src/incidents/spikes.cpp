#include "incidents/spikes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "incidents/wording.hpp"
#include "meters/kinds.hpp"

namespace rankmeter::detail {
namespace {

/// In float32, as the ranks' own values are, so that rounding is no noise.
double overall_value(const Reading& reading) { return static_cast<float>(reading.value); }

/// `ranks` is empty for a spike of the value over all of them.
Incident to_incident(const std::string& name, const StepPoint& point, const Spike& spike,
                     std::span<const int> ranks, const Hosts& hosts) {
  Incident incident = blame("spike", point.step, ranks, hosts);
  incident.time = point.time;
  incident.name = name;
  incident.message = fmt::format(
      "spike in {} at step {} {}: {:.5g}, against about {:.5g} in the {} steps before",
      printable(name), point.step,
      ranks.empty() ? "over all ranks" : "on " + name_ranks(ranks, hosts),
      ranks.empty() ? point.reading.value : point.reading.max_rank_value, spike.usual, spike.steps);
  if (std::isfinite(spike.deviations)) {
    incident.message += fmt::format(" ({:.0f} deviations)", spike.deviations);
  }
  return incident;
}

}  // namespace

std::vector<SpikeWatch::Suspect> SpikeWatch::find_suspects(const ReducedWindow& reduced) {
  std::vector<Suspect> suspects;
  for (const auto& [name, curve] : reduced.watched) {
    Watched& watched = meters_[name];
    const std::vector<StepPoint>& points = reduced.points.at(name);
    for (std::size_t i = 0; i < points.size(); ++i) {
      const StepPoint& point = points[i];
      const Reading& now = point.reading;
      SpikeHistory::Step highest{now.max_rank_value, 0, now.max_rank, now.min_rank_value};
      SpikeHistory::Step overall{overall_value(now)};
      if (point.merged || point.step <= watched.last_step) continue;
      if (!std::isfinite(highest.value + overall.value)) continue;
      watched.last_step = point.step;
      if (averages(now.kind)) {
        highest.weight = curve.weights[i].usual;
        overall.weight = now.weight;
      }
      if (i + 1 < points.size()) {
        highest.next = points[i + 1].reading.max_rank_value;
        overall.next = overall_value(points[i + 1].reading);
      }
      Suspect suspect{&name, &point, watched.highest.add(highest, curve.height),
                      watched.overall.add(overall, curve.height), curve.weights[i].own};
      if (!curve.by_rank) suspect.highest.reset();
      if (suspect.overall && now.weight < suspect.overall->least_weight) suspect.overall.reset();
      if (suspect.highest || suspect.overall) suspects.push_back(suspect);
    }
  }
  std::ranges::sort(suspects, {},
                    [](const Suspect& one) { return std::tie(one.point->step, *one.name); });
  return suspects;
}

void SpikeWatch::examine(ReducedWindow& reduced, Peers& peers, int rank, const Hosts& hosts) {
  const std::vector<Suspect> suspects = find_suspects(reduced);
  if (suspects.empty()) return;

  // Only the highest rank knows whether it had weight enough. If so, it gives a mark and its note.
  std::vector<std::string> answers(suspects.size());
  for (std::size_t i = 0; i < suspects.size(); ++i) {
    const auto& [name, point, highest, overall, own_weight] = suspects[i];
    if (!highest) continue;
    if (point->reading.max_rank != rank) {
      if (peers.size() == 1) answers[i] = "+";  // Its values came by mail.
    } else if (own_weight >= highest->least_weight) {
      answers[i] = "+" + reduced.notes[point->step];
    }
  }
  answers = peers.merge(answers);

  for (std::size_t i = 0; i < suspects.size(); ++i) {
    const auto& [name, point, highest, overall, own_weight] = suspects[i];
    if (highest && !answers[i].empty()) {
      Incident incident =
          to_incident(*name, *point, *highest, {&point->reading.max_rank, 1}, hosts);
      incident.note = answers[i].substr(1);
      incident.message += note_suffix(incident.note);
      reduced.incidents.push_back(std::move(incident));
    } else if (overall) {
      reduced.incidents.push_back(to_incident(*name, *point, *overall, {}, hosts));
    }
  }
}

}  // namespace rankmeter::detail
