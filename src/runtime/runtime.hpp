#pragma once

#include <memory>
#include <string>

#include "incidents/detectors.hpp"
#include "presets/presets.hpp"
#include "runtime/sequencer.hpp"

namespace rankmeter::detail {

/// The parts of one logger, wired together. The logger and its handles share it. A part uses only
/// those above it, and so ends before them.
class Runtime {
 public:
  /// Opens the device and the outlets, as `start_together` in startup.hpp does.
  using Start = void (*)(Runtime&, const Options&);

  /// Checks the options, makes the parts and calls `start`. The result closes itself when the
  /// process exits or the transport goes away.
  static std::shared_ptr<Runtime> open(const Options& options,
                                       const std::shared_ptr<Communicator>& communicator,
                                       Backends backends, Start start);

  const Backends backends;
  const presets::Pacing pacing;
  const std::optional<std::int64_t> total_steps;
  const bool threaded;  ///< The communicator allows a background thread.
  const std::shared_ptr<Diagnostics> diagnostics;
  Trail trail;
  LifeCycle life;
  WaitLimit peer_limit;
  WaitLimit device_limit;
  Peers peers;
  Hosts hosts;
  Post post;
  Reunion reunion;
  Deposits deposits;

  DeviceLink device;
  MeterTable meters;
  Recorder recorder;
  HistogramQueue histograms;
  Sites sites;

  OpenTimers timers;
  LastWords last_words;

  AgreedNames names;
  Detectors detectors;
  Exchange exchange;
  Outlets outlets;
  WindowFlow flow;
  Watch watch;
  Sequencer sequencer;

  /// Why `start_together` did not take NCCL. Empty if it did, or if NCCL was not wanted.
  std::string nccl_obstacle;

 private:
  std::vector<Sighting> take_sightings();
  Runtime(const Options& options, const std::shared_ptr<Communicator>& communicator,
          Backends given);
};

}  // namespace rankmeter::detail
