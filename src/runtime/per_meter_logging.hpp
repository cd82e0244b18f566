#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "runtime/access.hpp"

namespace rankmeter::detail {

/// A second way to drive a logger, for `rankmeter.compat.imaginaire`. There each rank makes its
/// logger by itself at any time, each meter is flushed alone, and nobody closes.
struct PerMeterLogging {
  /// Local. The ranks meet at the first flush of a reduced meter, on the host transport, and the
  /// device is opened at the first value that lives on one.
  static Logger open(Options options, std::shared_ptr<Communicator> communicator,
                     Backends backends);

  /// Ends one meter's window. It is collective if the meter is reduced, and local if not. Steps may
  /// come in any order.
  static Flush flush(const Meter& meter, std::int64_t step, std::optional<Stream> stream);
  /// Local. Sends the histograms that are not reduced, and ends no meter's window.
  static Flush flush_histograms(Logger& logger, std::int64_t step, std::optional<Stream> stream);

  /// On the primary: replaces the built-in sinks by those that `options` asks for.
  static void reopen_sinks(Logger& logger, const Options& options);
};

}  // namespace rankmeter::detail
