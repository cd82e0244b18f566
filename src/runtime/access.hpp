#pragma once

#include <functional>
#include <memory>

#include "delivery/formula.hpp"
#include "rankmeter/logger.hpp"
#include "runtime/backends.hpp"

namespace rankmeter::detail {

/// What the Python package and the tests need beyond the public interface.
struct Access {
  static Logger open(Options options, std::shared_ptr<Communicator> communicator,
                     Backends backends);

  /// `Logger::close`, which is also misuse while a graph is being captured on `stream`. While it
  /// waits it asks `interrupted`, on this thread. Once that is true it waits for nobody.
  static void close(Logger& logger, std::optional<Stream> stream,
                    const std::function<bool()>& interrupted = {});

  /// `Logger::derive`.
  static void derive(Logger& logger, std::string_view name, Formula formula);

  /// Opens that device if the logger has none yet, as a value on it would. `name` is for messages.
  static void require_device(Logger& logger, std::string_view name, int index);

  /// The automatic close: gives the peers 5 s, and never throws. `failed` says that an
  /// exception has cut a step short.
  static void leave(Logger& logger, bool failed = false) noexcept;

  /// Makes room on the device now, so that up to that many meters with `each_step` need not wait.
  static void reserve_each_step(Logger& logger, int meters);

  /// Whether a stall is reported during a pause too, as for a validation that every rank runs and
  /// that no flush may follow. The call is itself a sign of life.
  static void watch_pauses(Logger& logger, bool watched);

  /// Waits, `timeout` at most, until the windows in flight have reached the sinks.
  static void drain(Logger& logger, Seconds timeout);

  /// The logger's CUDA device, once it is open. Then `step` and `flush` have a use for a stream.
  static std::optional<int> device(const Logger& logger);

  static std::shared_ptr<Runtime> share_runtime(const Logger& logger) {
    static_cast<void>(logger.runtime());  // It throws if the logger was moved from.
    return logger.runtime_;
  }

 private:
  friend struct PerMeterLogging;

  static Logger logger_of(std::shared_ptr<Runtime> runtime) { return Logger(std::move(runtime)); }
  static Runtime& runtime_of(const Logger& logger) { return logger.runtime(); }
  static Runtime& runtime_of(const Meter& meter) { return *meter.runtime_; }
  static const MeterState& state_of(const Meter& meter) { return *meter.state_; }
  static Flush flush_of(Flush::Future report) { return Flush(std::move(report)); }
};

}  // namespace rankmeter::detail
