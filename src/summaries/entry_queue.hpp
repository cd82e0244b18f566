#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>

#include "base/clock.hpp"
#include "base/diagnostics.hpp"
#include "base/worker.hpp"

namespace rankmeter::detail {

/// Asked about every 50 ms of a wait, with none of our locks held. True ends the wait.
using WaitCheck = std::function<bool()>;

/// One call on a summary log, waiting its turn.
struct Entry {
  using Arrival = std::function<bool(std::chrono::nanoseconds)>;

  std::function<void()> write{};
  Arrival arrived{};      ///< As `Pending::wait`, if the entry needs something from a device.
  std::size_t bytes = 0;  ///< About what it keeps alive.
};

/// Runs entries in order on a thread of its own. Unlike a sink's queue, it holds up a caller who is
/// far ahead, and drops only once its thread is stuck. Thread-safe.
class EntryQueue {
 public:
  struct Limits {
    std::size_t bytes = std::size_t{256} << 20U;
    Seconds room{10};     ///< How long `make_room` waits for a thread that does not advance.
    Seconds device{300};  ///< How long an entry may take to arrive.
  };

  /// The thread calls `tend` about ten times a second, and keeps it for as long as it runs.
  EntryQueue(std::function<void()> tend, std::shared_ptr<Diagnostics> diagnostics, Limits limits);
  ~EntryQueue();

  /// Never waits. False if the queue has been closed.
  [[nodiscard]] bool push(Entry entry);
  [[nodiscard]] bool is_crowded() const;

  // These wait for as long as the thread advances. They give up after `patience` in which it has
  // not.

  /// Waits until the queue is no longer crowded.
  void make_room(const WaitCheck& interrupted);
  /// Waits until what was pushed has been written, and `tend` has followed.
  void drain(Seconds patience, const WaitCheck& interrupted);
  /// Runs what is queued and then `last`, and ends the thread. Later calls do nothing.
  void close(std::function<void()> last, Seconds patience, const WaitCheck& interrupted);

  /// Entries that have not arrived by then are dropped.
  void give_devices(Seconds left);

 private:
  class State;

  std::shared_ptr<State> state_;  // Shared with the thread, which may outlive this.
  Worker worker_{"rankmeter-write"};
};

}  // namespace rankmeter::detail
