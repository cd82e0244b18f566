#pragma once

#include <memory>
#include <vector>

#include "base/locks.hpp"
#include "delivery/sink_queue.hpp"
#include "rankmeter/options.hpp"

namespace rankmeter::detail {

/// All of a logger's sinks, each behind its queue. Thread-safe; only `drain` and `close` wait.
class SinkGroup {
 public:
  explicit SinkGroup(std::shared_ptr<Diagnostics> diagnostics)
      : diagnostics_(std::move(diagnostics)) {}

  /// Sets the built-in sinks. Those before them get `timeout` to finish.
  void open_built_in(const std::vector<std::shared_ptr<Sink>>& sinks, Seconds timeout);
  /// Sets the user's sinks and callback.
  void open_users(const Options& options, const Clock& clock);

  void send(std::shared_ptr<const Report> report);
  void send(std::vector<Alert> alerts);
  void send(SlowRank slow);
  void send(Scalar scalar);
  void send(Histogram histogram);
  void send(Image image);
  void send(Text text);
  void send(HParams values);

  /// Waits, `timeout` at most, until what was sent has been flushed.
  void drain(Seconds timeout);
  /// Waits, `timeout` at most, until what was sent has been synced, and lets go of the sinks. A
  /// process that is `leaving` waits only for sinks that make progress, and not for long.
  void close(const Progress& progress, Seconds timeout, bool leaving);

 private:
  using Queues = std::vector<std::shared_ptr<SinkQueue>>;

  template <typename Item>
  void deliver(void (Sink::*method)(const Item&), std::shared_ptr<const Item> item,
               std::size_t bytes);
  static void wait(const Queues& built_in, const Queues& users, Seconds timeout,
                   bool leaving = false);

  const std::shared_ptr<Diagnostics> diagnostics_;
  Mutex mutex_{LockOrder::sink_group};
  Queues built_in_ RANKMETER_GUARDED_BY(mutex_);
  Queues users_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
