#pragma once

#include <memory>

#include "core/backends.hpp"
#include "rankmeter/logger.hpp"

namespace rankmeter::detail {

/// What the Python package and the tests need beyond the public interface.
struct Access {
  static Logger open(Options options, std::shared_ptr<Communicator> communicator,
                     Backends backends);

  /// `Logger::close`, which is also misuse while a graph is being captured on `stream`.
  static void close(Logger& logger, std::optional<Stream> stream);

  /// Opens that device if the logger has none yet, as a value on it would. `name` is for messages.
  static void require_device(Logger& logger, std::string_view name, int index);

  /// The close that nobody asked for: gives the peers 5 s, and never throws. `failed` says that an
  /// exception has cut a step short.
  static void leave(Logger& logger, bool failed = false) noexcept;

  /// Ends one meter's window and leaves the others alone; on the host transport only. It is
  /// collective if the meter is reduced, and local if not. Steps may come in any order.
  static Flush flush_only(const Meter& meter, std::int64_t step, std::optional<Stream> stream);

  /// On the primary: replaces the built-in sinks by those that `options` asks for.
  static void reopen_sinks(Logger& logger, const Options& options);

  /// Waits, `timeout` at most, until the windows in flight have reached the sinks.
  static void drain(Logger& logger, Seconds timeout);

  /// The logger's CUDA device, once it is open. Then `step` and `flush` have a use for a stream.
  static std::optional<int> device(const Logger& logger);
};

}  // namespace rankmeter::detail
