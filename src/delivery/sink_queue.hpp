#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/clock.hpp"
#include "base/diagnostics.hpp"
#include "delivery/incident_limiter.hpp"
#include "rankmeter/sink.hpp"

namespace rankmeter::detail {

inline constexpr std::size_t max_queued_bytes = std::size_t{256} << 20U;

/// Thrown from `Sink::sync` by a built-in sink that has itself warned of its failure and counted
/// it. It only asks for the next call.
struct RetryLater : std::exception {};

/// One call on a sink, waiting its turn.
struct Delivery {
  std::function<void(Sink&)> call{};
  std::size_t bytes = 0;  // About what it keeps alive.
  bool bulky = false;     // An image or a histogram, which a full queue drops first.
  /// Set for `on_alerts`, whose alerts a full queue merges by meter and never drops.
  std::shared_ptr<const std::vector<Alert>> alerts{};
  bool incident = false;  // Outlasts the reports in a full queue.
};

/// A sink behind a thread and a bounded queue, so that it can hold up nobody. Thread-safe.
class SinkQueue {
 public:
  /// `label` names the sink in warnings.
  SinkQueue(std::shared_ptr<Sink> sink, std::string label, std::shared_ptr<Diagnostics> diagnostics,
            std::size_t max_bytes = max_queued_bytes, IncidentRate rate = rate_for_records);
  /// Drops what is still queued, and leaves a sink that hangs behind.
  ~SinkQueue();

  void push(Delivery delivery);
  /// Queues it as the rate allows.
  void push_incident(Occurrence occurrence);
  /// Queues the incidents that the rate has held back, since their turn will not come.
  void release_incidents();
  /// The sink gets a last `flush` and `sync` after what is queued, and then nothing more.
  void finish();
  /// Waits until what is queued has been delivered and flushed, or after `finish`, synced. Gives
  /// up at `deadline`, or once the sink has spent `stall` in one call; it returns false
  /// only in the first case.
  bool wait(SteadyTime deadline, Seconds stall);

 private:
  class State;

  std::shared_ptr<State> state_;  // Shared with the thread, which may outlive this.
  std::thread thread_;
};

}  // namespace rankmeter::detail
