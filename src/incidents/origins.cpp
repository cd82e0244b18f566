#include "incidents/origins.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <tuple>
#include <utility>

#include "comm/packing.hpp"

namespace rankmeter::detail {
namespace {

/// What only the culprit knows.
struct Testimony {
  double tick = 0;
  double order = 0;
  std::string note;

  static auto members(auto& self) { return std::tie(self.tick, self.order, self.note); }
};

/// `first_ranks` counts, for each alert, the ranks that were bad in its first step. A step later
/// the gradients' all-reduce has taken the cause to every rank too.
std::vector<Alert> causes_first(std::vector<Alert> alerts, const std::vector<Testimony>& told,
                                const std::vector<double>& first_ranks) {
  using Spread = std::pair<double, int>;
  std::map<std::pair<std::int64_t, int>, Spread> least_spread;  // By step and rank.
  for (std::size_t i = 0; i < alerts.size(); ++i) {
    const Alert& alert = alerts[i];
    const Spread spread{first_ranks[i], alert.ranks_affected};
    Spread& least = least_spread.try_emplace({alert.step, alert.rank}, spread).first->second;
    least = std::min(least, spread);
  }
  std::vector<std::size_t> places(alerts.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](std::size_t i) {
    const Alert& alert = alerts[i];
    return std::tuple(alert.step, least_spread.at({alert.step, alert.rank}), alert.rank,
                      told[i].tick, told[i].order, i);
  });
  std::vector<Alert> sorted;
  sorted.reserve(alerts.size());
  for (const std::size_t i : places) sorted.push_back(std::move(alerts[i]));
  return sorted;
}

}  // namespace

std::vector<Alert> find_origins(const std::map<std::string, NonFinite>& names, Peers& peers,
                                const Job& job) {
  if (names.empty()) return {};
  // First the step and then the rank, since one double cannot hold both exactly.
  const auto negated_step = [](const NonFinite& found) {
    return found.own_first ? -static_cast<double>(found.own_first->step) : -infinity;
  };
  Reduction steps;
  for (const auto& [name, found] : names) {
    steps.sums.push_back(found.own_first ? 1 : 0);
    steps.maxima.push_back(negated_step(found));
  }
  steps = peers.all_reduce(std::move(steps));
  Reduction ranks;
  for (const auto& [name, found] : names) {
    const bool earliest = negated_step(found) == steps.maxima[ranks.maxima.size()];
    ranks.sums.push_back(earliest ? 1 : 0);
    ranks.maxima.push_back(earliest ? -job.rank : -infinity);
  }
  ranks = peers.all_reduce(std::move(ranks));

  std::vector<Alert> alerts;
  std::vector<std::string> own(names.size());
  for (const auto& [name, found] : names) {
    const std::size_t i = alerts.size();
    if (steps.sums[i] == 0) throw TransportError("an all-reduce reported a NaN that no rank holds");
    const int rank = static_cast<int>(-ranks.maxima[i]);
    if (rank == job.rank && found.own_first) {
      const Stamp stamp = found.own_first->stamp;
      own[i] = to_bytes(Testimony{stamp.tick, stamp.order, job.trail.of(stamp).note});
    }
    alerts.push_back({.meter = name,
                      .step = static_cast<std::int64_t>(-steps.maxima[i]),
                      .rank = rank,
                      .nan_count = static_cast<std::int64_t>(found.nans),
                      .inf_count = static_cast<std::int64_t>(found.infs),
                      .ranks_affected = static_cast<int>(steps.sums[i]),
                      .world_size = job.size});
    job.hosts.locate(alerts.back());
  }
  std::vector<Testimony> told;
  for (const std::string& bytes : peers.merge(own)) {
    told.push_back(from_bytes<Testimony>(bytes));
    alerts[told.size() - 1].note = told.back().note;
  }
  return causes_first(std::move(alerts), told, ranks.sums);
}

}  // namespace rankmeter::detail
