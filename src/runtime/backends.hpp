// What a logger is given from outside the core. Tests give it doubles.
#pragma once

#include <pthread.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.hpp"
#include "base/diagnostics.hpp"
#include "incidents/position.hpp"
#include "meters/device.hpp"
#include "rankmeter/options.hpp"

namespace rankmeter::detail {

class Exchange;

struct Backends {
  /// On the primary: the built-in sinks that the options ask for. Throws `std::runtime_error` if
  /// the folder cannot be written.
  std::function<std::vector<std::shared_ptr<Sink>>(const Options&, std::shared_ptr<Diagnostics>)>
      open_sinks{};
  DeviceBackend devices{};
  /// Collective. Has the exchange reduce through NCCL, or else returns why it cannot.
  std::function<std::optional<std::string>(Exchange&)> use_nccl{};
  /// Prints one warning of that rank's, which is such as "1" or "1, global rank 3".
  std::function<void(std::string_view rank, std::string_view message)> print_warning{};
  Clock clock{};
  /// Where that thread is in Python, if this is Python. It may wait.
  std::function<Frames(pthread_t)> frames_of{};
};

/// The real ones.
Backends default_backends();

}  // namespace rankmeter::detail
