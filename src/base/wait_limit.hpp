// Every wait has a deadline, and none spins.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "base/clock.hpp"
#include "base/interruption.hpp"

namespace rankmeter::detail {

/// What an automatic close, at exit or after an exception, gives the other ranks.
inline constexpr Seconds exit_grace{5};

/// What `WaitLimit::lateness` says of a wait that its lookout has ended.
inline constexpr std::string_view called_off = "another rank has given up waiting";

/// How long a logger's waits may last. Thread-safe: one thread may cut short another's wait.
class WaitLimit {
 public:
  explicit WaitLimit(Seconds timeout, std::function<SteadyTime()> now = steady_now)
      : timeout_(timeout), now_(std::move(now)) {}

  [[nodiscard]] Seconds timeout() const { return timeout_; }
  [[nodiscard]] SteadyTime now() const { return now_(); }
  /// A separate limit on the same clock.
  [[nodiscard]] WaitLimit with_timeout(Seconds timeout) const { return WaitLimit(timeout, now_); }

  /// Waits that begin from now on may last that much longer than the timeout, up to twice as long.
  void extend(Seconds extra) { extra_ = std::min(extra, timeout_); }
  /// Waits that are running count their time anew.
  void renew() { renewed_ = now_(); }
  /// A wait that is not over at once asks `lookout` again and again, with the time that it has
  /// taken so far, and ends if that is true. Set it before any other thread has this.
  void set_lookout(std::function<bool(Seconds)> lookout) { lookout_ = std::move(lookout); }
  /// The trainer's thread will do the waiting, so a wait may overshoot by 1%, in place of 25%. Call
  /// it before any other thread has this.
  void poll_closely() { slices_per_wait_ = 100; }
  /// No wait, running or later, goes on once that much time has passed.
  void end_in(Seconds left);
  /// Whether that end has come.
  [[nodiscard]] bool ended() const { return now_() >= end_.load(); }
  /// What to say when `wait` has returned false.
  [[nodiscard]] std::string lateness(std::string_view who) const;

  /// Calls `attempt(slice)`, which waits that long at most, until it returns true. Returns false at
  /// the deadline. Slices grow with the wait, so a quick answer is seen quickly and a long wait
  /// costs next to nothing.
  template <typename Attempt>
  bool wait(Attempt&& attempt) const {
    using std::chrono::nanoseconds;
    constexpr nanoseconds shortest = std::chrono::microseconds(20);
    constexpr nanoseconds longest = std::chrono::milliseconds(50);
    const SteadyTime start = steady_now();
    const SteadyTime began = now_();
    const Seconds allowed = timeout_ + extra_.load();
    while (true) {
      const nanoseconds waited = steady_now() - start;
      const bool in_vain = waited >= longest && is_called_off(waited);
      const SteadyTime deadline = after(allowed, std::max(began, renewed_.load()));
      // The attempt follows the clock, so a process that was stopped still sees what has arrived.
      const bool last = now_() >= std::min(deadline, end_.load());
      if (attempt(std::clamp<nanoseconds>(waited / slices_per_wait_, shortest, longest)))
        return true;
      if (last || in_vain) {
        called_off_ = !last;
        return false;
      }
    }
  }

 private:
  [[nodiscard]] bool is_called_off(Seconds waited) const {
    Interruptible::poll();
    return lookout_ && lookout_(waited);
  }

  const Seconds timeout_;
  const std::function<SteadyTime()> now_;
  std::function<bool(Seconds)> lookout_;
  int slices_per_wait_ = 4;
  std::atomic<Seconds> extra_{};
  std::atomic<SteadyTime> renewed_ = SteadyTime::min();
  mutable std::atomic<bool> called_off_ = false;  // The last wait that failed was.
  std::atomic<SteadyTime> end_ = never;
};

}  // namespace rankmeter::detail
