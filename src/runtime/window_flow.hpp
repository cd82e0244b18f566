#pragma once

#include <functional>
#include <memory>

#include "base/worker.hpp"
#include "meters/recorder.hpp"
#include "runtime/outlets.hpp"
#include "window/exchange.hpp"

namespace rankmeter::detail {

/// Carries windows from the meters to the outlets: it takes their values on the thread that
/// flushes, and reduces and publishes them on the background thread, in order. For one thread at a
/// time, but for `drain`.
class WindowFlow {
 public:
  struct Parts {
    const Clock& clock;
    const WaitLimit& device_limit;
    DeviceLink& device;
    MeterTable& meters;
    Recorder& recorder;
    HistogramQueue& histograms;
    AgreedNames& names;
    Exchange& exchange;
    Outlets& outlets;
    Diagnostics& diagnostics;
    bool threaded;  ///< If not, the thread that flushes does the background's work too.
    bool raises;    ///< An alert will end the job, so it must be on disk before any rank knows.
  };
  explicit WindowFlow(const Parts& parts) : parts_(parts) {}

  /// Sends a window on its way, with the values of the request's slots. Waits only while too many
  /// are in flight. The report is always set, and `all_closed`, unless it is null, before it.
  FutureReport send(Window window, bool collective, const FlushRequest& request,
                    bool* all_closed = nullptr);
  /// The request for all meters.
  [[nodiscard]] FlushRequest whole(std::optional<Stream> stream) const {
    return {.end = parts_.meters.size(), .stream = stream};
  }
  /// Whether other ranks count on this one to take part in a close.
  [[nodiscard]] bool close_is_collective() const {
    return parts_.exchange.started_together() || collective_windows_ > 0;
  }

  /// Before the windows of a close: waits for the device's earlier work and for its timers.
  void prepare_to_close(Role role);
  /// After them: closes the outlets, parts from the other ranks, and ends the threads.
  void close(const Progress& progress, Role role);
  /// Waits, `timeout` at most, until the windows in flight have reached the sinks.
  void drain(Seconds timeout);

 private:
  void in_background(std::function<void()> task);
  /// The background thread's part of a flush.
  void finish(Window& window, bool* all_closed);

  Parts parts_;
  std::uint64_t collective_windows_ = 0;
  Worker background_{"rankmeter"};
};

/// The report of a flush that was dropped.
FutureReport no_report(std::int64_t step);

}  // namespace rankmeter::detail
