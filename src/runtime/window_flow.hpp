#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "base/worker.hpp"
#include "incidents/last_words.hpp"
#include "meters/recorder.hpp"
#include "runtime/outlets.hpp"
#include "window/exchange.hpp"

namespace rankmeter::detail {

/// Carries windows from the meters to the outlets: it takes their values on the thread that
/// flushes, and reduces and publishes them on the background thread, in order. For one thread at a
/// time, but for `drain` and where a call says otherwise.
class WindowFlow {
 public:
  struct Parts {
    const Clock& clock;
    const WaitLimit& device_limit;
    DeviceLink& device;
    MeterTable& meters;
    Recorder& recorder;
    HistogramQueue& histograms;
    Trail& trail;
    Exchange& exchange;
    LastWords& last_words;
    Outlets& outlets;
    Diagnostics& diagnostics;
    bool threaded;  ///< If not, the thread that flushes does the background's work too.
    bool raises;    ///< An alert will end the job, so it must be on disk before any rank knows.
  };
  /// What the sequencer must know of a window, beside its report.
  struct Outcome {
    bool all_closed = false;
    std::vector<Alert> due_alerts{};  ///< Those for which to raise.
  };

  explicit WindowFlow(const Parts& parts) : parts_(parts) {}

  /// Sends a window on its way, with the values of the request's slots. Waits only while too many
  /// are in flight. The report is always set, and `outcome`, unless it is null, before it.
  ///
  /// On the host that is 256, but fewer above 134 device meters (32 for 1,000), and fewer if their
  /// `each_step` points would pass 1 GiB; at least 2. Under `raise`, the flush that throws still
  /// takes place, and its own window never throws again.
  FutureReport send(Window window, bool collective, const FlushRequest& request,
                    std::shared_ptr<Outcome> outcome = nullptr);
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
  void close(const Progress& progress, Role role, const SinkGroup::Interrupted& interrupted);
  /// Any thread: a close is being cut short, so the background thread waits for no sink.
  void hurry() { hurried_ = true; }
  /// Any thread: has the background thread go back to the other ranks, if they are ready for that.
  void attend();
  /// Waits, `timeout` at most, until the windows in flight have reached the sinks.
  void drain(Seconds timeout);

 private:
  void in_background(std::function<void()> task);
  /// The background thread's part of a flush.
  void finish(Window& window, Outcome& outcome);

  Parts parts_;
  std::uint64_t collective_windows_ = 0;
  WindowId last_window_;
  std::atomic<bool> attending_ = false;
  std::atomic<bool> hurried_ = false;
  Worker background_{"rankmeter"};
};

/// The report of a flush that was dropped.
FutureReport no_report(std::int64_t step);

}  // namespace rankmeter::detail
