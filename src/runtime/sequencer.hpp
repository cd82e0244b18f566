#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/locks.hpp"
#include "runtime/life_cycle.hpp"
#include "runtime/step_counter.hpp"
#include "runtime/watch.hpp"
#include "runtime/window_flow.hpp"
#include "window/schedule.hpp"

namespace rankmeter::detail {

/// Runs steps, flushes and the close one at a time, and decides when a window ends and when an
/// alert is raised. Thread-safe. Writes never come here.
class Sequencer {
 public:
  struct Parts {
    LifeCycle& life;
    const Schedule& schedule;
    WaitLimit& peer_limit;
    WaitLimit& device_limit;
    DeviceLink& device;
    WindowFlow& flow;
    Watch& watch;
    Diagnostics& diagnostics;
    bool raises;
  };
  Sequencer(const Parts& parts, StepCounter steps) : parts_(parts), steps_(std::move(steps)) {}

  // These are `Logger`'s and `Access`'s calls of the same names.
  void progress(const ProgressUpdate& update);
  void watch_pauses(bool watched);
  std::optional<FutureReport> step(std::int64_t step, std::optional<Stream> stream);
  FutureReport flush(std::int64_t step, std::optional<Stream> stream);
  void close(std::optional<Stream> stream, const std::function<bool()>& interrupted = {});
  void leave(bool failed) noexcept;

  /// Ends the window of the request's meters, and leaves the others alone. Steps may come in any
  /// order. Only the host's reducer can carry it.
  FutureReport flush_some(const FlushRequest& request, std::int64_t step, bool collective);

 private:
  struct SentWindow {
    FutureReport report{};
    std::shared_ptr<WindowFlow::Outcome> outcome{};

    /// Waits for it.
    [[nodiscard]] const WindowFlow::Outcome& await() const;
  };

  SentWindow send(Role role, bool collective, std::optional<Stream> stream)
      RANKMETER_REQUIRES(mutex_);
  FutureReport flush_and_raise(std::optional<Stream> stream) RANKMETER_REQUIRES(mutex_);
  /// Returns the alerts for which an explicit close must raise.
  std::vector<Alert> shut_down(Role role, const std::function<bool()>& interrupted)
      RANKMETER_REQUIRES(mutex_);
  void tell_watch_of_pause() RANKMETER_REQUIRES(mutex_);
  void allow_for_long_windows(Role role) RANKMETER_REQUIRES(mutex_);

  const Parts parts_;
  Mutex mutex_{LockOrder::steps};  // Also makes its holder the one thread that uses the flow.
  StepCounter steps_ RANKMETER_GUARDED_BY(mutex_);
  bool watches_pauses_ RANKMETER_GUARDED_BY(mutex_) = false;
  /// The window for whose alerts the next flush raises.
  std::optional<SentWindow> unchecked_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
