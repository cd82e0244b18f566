#include "incidents/detectors.hpp"

#include <utility>

#include "incidents/origins.hpp"

namespace rankmeter::detail {

void Detectors::examine(ReducedWindow& reduced, Peers& peers, const Job& job) {
  // Collectives come first: if one fails the window is examined again, so nothing may have changed.
  reduced.report.alerts = find_origins(reduced.nonfinite, peers, job);
  if (job.rank != 0) return;

  for (const Timing& timing : reduced.timings) {
    if (auto slow = slow_ranks_.observe(timing, reduced.report.step)) {
      slow->host = job.hosts.at(slow->rank);
      reduced.slow_ranks.push_back(std::move(*slow));
    }
  }
}

}  // namespace rankmeter::detail
