#include "incidents/detectors.hpp"

#include <algorithm>
#include <utility>

#include "incidents/model/origin.hpp"
#include "incidents/wording.hpp"

namespace rankmeter::detail {

void Detectors::examine(ReducedWindow& reduced, Peers& peers) {
  std::vector<Alert>& alerts = reduced.report.alerts = find_origins(reduced.nonfinite, peers, job_);
  if (auto origin =
          find_model_origin(reduced.nonfinite_in_models, sites_, last_words_, peers, job_)) {
    const auto first_of_its_step = std::ranges::lower_bound(alerts, origin->step, {}, &Alert::step);
    alerts.insert(first_of_its_step, std::move(*origin));
  }
  spikes_.examine(reduced, peers, job_.rank, job_.hosts);
  if (peers.size() == 1) return;

  drift_.examine(reduced, peers, job_);
  reduced.slow_ranks =
      slow_ranks_.examine(reduced.timings, reduced.report.step, reduced.compare_timers, peers);
  for (SlowRank& slow : reduced.slow_ranks) {
    job_.hosts.locate(slow);
    reduced.incidents.push_back(to_incident(slow));
    reduced.incidents.back().time = reduced.report.time;
  }
}

}  // namespace rankmeter::detail
