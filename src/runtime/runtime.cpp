#include "runtime/runtime.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "base/text.hpp"
#include "comm/launcher.hpp"
#include "progress/peak_flops.hpp"
#include "runtime/startup.hpp"

namespace rankmeter::detail {
namespace {

std::string name_own_rank(const Communicator* communicator) {
  const int rank = communicator != nullptr ? communicator->rank() : 0;
  return std::to_string(rank) + global_rank_suffix(rank, global_rank_of(communicator));
}

}  // namespace

Runtime::Runtime(const Options& options, const std::shared_ptr<Communicator>& communicator,
                 Backends given)
    : backends(std::move(given)),
      pacing(presets::pacing_of(options)),
      total_steps(options.total_steps),
      threaded(!communicator || communicator->size() == 1 || communicator->allows_threads()),
      diagnostics(std::make_shared<Diagnostics>(
          std::bind_front(backends.print_warning, name_own_rank(communicator.get())))),
      trail(options.resume_step ? std::min(*options.resume_step, max_step) + 1
                                : pacing.counting.first_step),
      life(*diagnostics, trail),
      peer_limit(options.timeout, backends.clock.peer_timeouts),
      device_limit(options.timeout),
      peers(communicator, peer_limit),
      hosts(peers.rank(), peers.global_rank()),
      post(peers.rank(), threaded),
      reunion(post, peers.size()),
      deposits(post, peers.size(), *diagnostics),
      device(backends.devices, peers.rank() == 0, *diagnostics),
      meters(peers.rank() == 0, device),
      recorder(meters, device),
      histograms(peers.rank() == 0, device, recorder, *diagnostics),
      timers(trail),
      last_words({peers.rank(), peers.size(), trail, sites, post, hosts, *diagnostics,
                  [this] { return take_sightings(); }}),
      detectors({peers.rank(), peers.size(), hosts, trail}, sites, last_words, options),
      exchange({peers, peer_limit, device_limit, hosts, post, reunion, deposits, names, meters,
                device, *diagnostics, detectors, threaded,
                options.on_nonfinite == OnNonfinite::raise}),
      outlets(
          {backends, *pacing.schedule, peers, exchange, trail, device_limit, device, diagnostics},
          options.timeout),
      flow({backends.clock, device_limit, device, meters, recorder, histograms, trail, exchange,
            last_words, outlets, *diagnostics, threaded,
            options.on_nonfinite == OnNonfinite::raise}),
      watch({backends, peers, hosts, life, meters, recorder, trail, timers, post, reunion, deposits,
             last_words, outlets, *diagnostics, [this] { flow.attend(); }},
            options),
      sequencer({life, *pacing.schedule, peer_limit, device_limit, device, flow, watch,
                 *diagnostics, options.on_nonfinite == OnNonfinite::raise},
                StepCounter(options, pacing.counting,
                            {backends.clock, recorder, trail, last_words,
                             job_peak_flops(options, peers.size(), backends.devices, device)})) {
  if (threaded) return;
  peer_limit.poll_closely();
  device_limit.poll_closely();
}

std::vector<Sighting> Runtime::take_sightings() {
  std::vector<Sighting> sightings = recorder.take_sightings();
  std::ranges::move(histograms.take_sightings(), std::back_inserter(sightings));
  return sightings;
}

std::shared_ptr<Runtime> Runtime::open(const Options& options,
                                       const std::shared_ptr<Communicator>& communicator,
                                       Backends backends, Start start) {
  check_options(options, communicator.get());
  if (communicator && !communicator->claim()) {
    throw std::invalid_argument("this communicator serves another logger; make one for each");
  }
  std::shared_ptr<Runtime> runtime(new Runtime(options, communicator, std::move(backends)),
                                   [](Runtime* doomed) {
                                     if (!doomed->life.forked()) delete doomed;
                                   });
  try {
    start(*runtime, options);
  } catch (const TransportError& error) {
    throw std::runtime_error(
        fmt::format("cannot start the logger: {}. Every rank must make it, at the same point. For "
                    "a log of one rank's own, pass group=\"self\", or in C++ rankmeter::self()",
                    error.what()));
  } catch (const std::exception&) {
    runtime->peers.release();  // Every rank has thrown.
    throw;
  }
  runtime->watch.start();
  // With NCCL alone there is no remedy to name.
  if (!runtime->threaded && !communicator->device() && runtime->peers.rank() == 0) {
    runtime->diagnostics->warn(
        "MPI was initialised below MPI_THREAD_MULTIPLE, so each flush waits for the other ranks. "
        "To avoid that, ask MPI_Init_thread for MPI_THREAD_MULTIPLE");
  }
  const auto leave = [weak = std::weak_ptr(runtime)] {
    if (const auto alive = weak.lock()) alive->sequencer.leave(false);
  };
  if (communicator) communicator->on_shutdown(leave);
  at_exit(runtime, leave);
  at_terminate(runtime, [watch = &runtime->watch] { watch->before_abort(); });
  return runtime;
}

}  // namespace rankmeter::detail
