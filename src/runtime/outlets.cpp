#include "runtime/outlets.hpp"

#include <algorithm>
#include <utility>

#include "base/process.hpp"
#include "incidents/wording.hpp"

namespace rankmeter::detail {

Outlets::Outlets(Parts parts, Seconds timeout)
    : parts_(std::move(parts)),
      timeout_(timeout),
      sinks_(std::make_shared<SinkGroup>(parts_.diagnostics)),
      derivations_(sinks_, parts_.diagnostics),
      publisher_({parts_.peers.rank(), parts_.peers.size(), parts_.schedule, *sinks_, derivations_,
                  *parts_.diagnostics, parts_.exchange.recycled()}),
      direct_({parts_.peers.rank(), parts_.peers.size(), parts_.peers.global_rank(),
               parts_.backends.clock, parts_.device_limit, *sinks_, parts_.device,
               *parts_.diagnostics, parts_.trail}),
      fullest_gpu_(parts_.peers.rank(), parts_.peers.size(), parts_.backends.devices,
                   parts_.device) {}

Outlets::Sinks Outlets::open_files(const Options& options) {
  if (!is_primary()) return {};
  if (!options.dir.empty()) folder_claim_ = claim_folder(options.dir);
  return parts_.backends.open_sinks(options, parts_.diagnostics);
}

void Outlets::start(const Options& options, const Sinks& built_in) {
  fullest_gpu_.start();
  if (!is_primary()) return;
  sinks_->open_built_in(built_in, timeout_);
  sinks_->open_users(options, parts_.backends.clock);
  gpu_memory_.emplace(options, parts_.backends.devices, parts_.device, parts_.diagnostics);
}

void Outlets::reopen(const Options& options) {
  if (!is_primary()) return;
  sinks_->open_built_in(parts_.backends.open_sinks(options, parts_.diagnostics), timeout_);
}

void Outlets::derive(std::string_view name, Formula formula) {
  if (is_primary()) derivations_.set(name, std::move(formula));
}

std::shared_ptr<const Report> Outlets::publish(ReducedWindow reduced) {
  if (gpu_memory_) reduced.report.progress.gpu_memory = gpu_memory_->read();
  fullest_gpu_.describe(reduced.fullest_gpu, reduced.report);
  return publisher_.publish(std::move(reduced));
}

void Outlets::tell(Incident incident, std::optional<Alert> so_far) {
  incident.time = parts_.backends.clock.wall();
  sinks_->send(std::move(incident), std::move(so_far));
}

void Outlets::tell(LastWords::Heard heard) {
  for (const Alert& so_far : heard.so_far) tell(to_incident(so_far), so_far);
  if (!heard.alerts.empty()) sinks_->send(std::move(heard.alerts));
}

void Outlets::drain(SteadyTime deadline) {
  direct_.drain(deadline);
  derivations_.drain(deadline - steady_now());
  sinks_->drain(deadline - steady_now());
}

void Outlets::close(const Progress& progress, Role role,
                    const SinkGroup::Interrupted& interrupted) {
  direct_.close();
  gpu_memory_.reset();
  fullest_gpu_.stop();
  const bool leaving = role == Role::leaving;
  const Seconds timeout = sink_timeout();
  const SteadyTime began = steady_now();
  derivations_.close(leaving ? std::min(timeout, exit_grace) / 2 : timeout / 2, interrupted);
  sinks_->close(progress, timeout - (steady_now() - began), leaving, interrupted);
  folder_claim_.reset();
}

Seconds Outlets::sink_timeout() const {
  // Other ranks wait for the primary meanwhile, and must not reach their timeout first.
  const bool awaited = parts_.peers.size() > 1 && parts_.exchange.connected();
  return std::max(exit_grace, timeout_ / (awaited ? 2 : 1));
}

}  // namespace rankmeter::detail
