#include "runtime/outlets.hpp"

#include <algorithm>
#include <utility>

#include "base/process.hpp"
#include "delivery/publisher.hpp"
#include "incidents/wording.hpp"

namespace rankmeter::detail {

Outlets::Outlets(Parts parts, Seconds timeout)
    : parts_(std::move(parts)),
      timeout_(timeout),
      sinks_(parts_.diagnostics),
      direct_({parts_.peers.rank(), parts_.peers.size(), parts_.backends.clock, parts_.device_limit,
               sinks_, parts_.device, *parts_.diagnostics, parts_.trail}) {}

Outlets::Sinks Outlets::open_files(const Options& options) {
  if (!is_primary()) return {};
  if (!options.dir.empty()) folder_claim_ = claim_folder(options.dir);
  return parts_.backends.open_sinks(options, parts_.diagnostics);
}

void Outlets::start(const Options& options, const Sinks& built_in) {
  if (!is_primary()) return;
  sinks_.open_built_in(built_in, timeout_);
  sinks_.open_users(options, parts_.backends.clock);
  gpu_memory_.emplace(options, parts_.backends.devices, parts_.device, parts_.diagnostics);
}

void Outlets::reopen(const Options& options) {
  if (!is_primary()) return;
  sinks_.open_built_in(parts_.backends.open_sinks(options, parts_.diagnostics), timeout_);
}

std::shared_ptr<const Report> Outlets::publish(ReducedWindow reduced) {
  if (gpu_memory_) reduced.report.progress.gpu_memory = gpu_memory_->read();
  return detail::publish(std::move(reduced), is_primary(), sinks_, *parts_.diagnostics);
}

void Outlets::tell(Incident incident, std::optional<Alert> so_far) {
  incident.time = parts_.backends.clock.wall();
  sinks_.send(std::move(incident), std::move(so_far));
}

void Outlets::tell(LastWords::Heard heard) {
  for (const Alert& so_far : heard.so_far) tell(to_incident(so_far), so_far);
  if (!heard.alerts.empty()) sinks_.send(std::move(heard.alerts));
}

void Outlets::drain(SteadyTime deadline) {
  direct_.drain(deadline);
  sinks_.drain(deadline - steady_now());
}

void Outlets::close(const Progress& progress, Role role,
                    const SinkGroup::Interrupted& interrupted) {
  direct_.close();
  gpu_memory_.reset();
  sinks_.close(progress, sink_timeout(), role == Role::leaving, interrupted);
  folder_claim_.reset();
}

Seconds Outlets::sink_timeout() const {
  // Other ranks wait for the primary meanwhile, and must not reach their timeout first.
  const bool awaited = parts_.peers.size() > 1 && parts_.exchange.connected();
  return std::max(exit_grace, timeout_ / (awaited ? 2 : 1));
}

}  // namespace rankmeter::detail
