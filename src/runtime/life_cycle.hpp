#pragma once

#include <atomic>
#include <cstdint>

#include "base/diagnostics.hpp"
#include "base/process.hpp"
#include "incidents/trail.hpp"

namespace rankmeter::detail {

/// Whether a logger still takes calls. Any thread may ask, and no lock is taken to answer. Only the
/// holder of the `Sequencer`'s lock moves it on.
///
///     open <-> raised, and from either to closed or left. In a forked child, from any to orphaned.
///
/// Writes that an exception cut short count as the next step's. A handler before std::terminate's
/// gives a NaN up to 3 s to reach the disk.
class LifeCycle {
 public:
  enum class State : std::uint8_t {
    open,
    raised,    ///< Open, and the last step or flush threw `NonFiniteError`, as on every rank.
    closed,    ///< By `close`. Later calls are misuse.
    left,      ///< By an automatic close, which other threads cannot foresee. Calls are dropped.
    orphaned,  ///< In a forked child that has been told that its calls do nothing.
  };

  LifeCycle(Diagnostics& diagnostics, const Trail& trail)
      : diagnostics_(diagnostics), trail_(trail) {}

  /// Leads every call that logs. It throws after `close`. It is false, and the call does nothing,
  /// in a forked child and after an automatic close.
  [[nodiscard]] bool accepts() {
    mark_called();
    return active() || refuse();
  }
  /// A sign of life. Most calls find it given, and only read.
  void mark_called() {
    if (!trainer_called_.load(std::memory_order_relaxed)) [[unlikely]]
      mark_caller();
  }
  /// Whether the thread that steps, or any other, has given one since the last time of asking.
  [[nodiscard]] bool take_trainer_called() { return trainer_called_.exchange(false); }
  [[nodiscard]] bool take_others_called() { return others_called_.exchange(false); }
  /// The same as `accepts`, but it neither throws nor warns.
  [[nodiscard]] bool active() const { return !forked() && state() < State::closed; }
  /// A forked child has none of the threads, and must not touch the parent's files or device.
  [[nodiscard]] bool forked() const { return forks.load(std::memory_order_relaxed) != forks_; }
  [[nodiscard]] State state() const { return state_.load(std::memory_order_acquire); }

  void move_to(State next);

 private:
  bool refuse();
  void mark_caller();

  const unsigned forks_ = watch_forks();
  std::atomic<State> state_ = State::open;
  std::atomic<bool> trainer_called_ = false;
  std::atomic<bool> others_called_ = false;
  Diagnostics& diagnostics_;
  const Trail& trail_;
};

}  // namespace rankmeter::detail
