#include "incidents/origins.hpp"

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <utility>

namespace rankmeter::detail {

std::vector<Alert> find_origins(const std::map<std::string, NonFinite>& names, Peers& peers,
                                const Job& job) {
  if (names.empty()) return {};
  // First the step and then the rank, since one double cannot hold both exactly.
  Reduction steps;
  for (const auto& [name, found] : names) {
    steps.sums.push_back(found.own_first_step < infinity ? 1 : 0);
    steps.maxima.push_back(-found.own_first_step);
  }
  steps = peers.all_reduce(std::move(steps));
  Reduction ranks;
  for (const auto& [name, found] : names) {
    const bool earliest = -found.own_first_step == steps.maxima[ranks.maxima.size()];
    ranks.maxima.push_back(earliest ? -job.rank : -infinity);
  }
  ranks = peers.all_reduce(std::move(ranks));

  std::vector<Alert> alerts;
  for (const auto& [name, found] : names) {
    const std::size_t i = alerts.size();
    if (steps.sums[i] == 0) throw TransportError("an all-reduce reported a NaN that no rank holds");
    const int rank = static_cast<int>(-ranks.maxima[i]);
    alerts.push_back({.meter = name,
                      .step = static_cast<std::int64_t>(-steps.maxima[i]),
                      .rank = rank,
                      .host = job.hosts.at(rank),
                      .nan_count = static_cast<std::int64_t>(found.nans),
                      .inf_count = static_cast<std::int64_t>(found.infs),
                      .ranks_affected = static_cast<int>(steps.sums[i]),
                      .world_size = job.size});
  }
  sort_earliest_first(alerts);
  return alerts;
}

void sort_earliest_first(std::vector<Alert>& alerts) {
  std::ranges::sort(alerts, {},
                    [](const Alert& alert) { return std::tie(alert.step, alert.meter); });
}

}  // namespace rankmeter::detail
