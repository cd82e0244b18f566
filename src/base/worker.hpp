#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "base/clock.hpp"

namespace rankmeter::detail {

/// Runs tasks in order, on a thread that starts with the first one. Thread-safe. A task must not
/// throw.
class Worker {
 public:
  /// `name` is the thread's, of 15 characters at most.
  explicit Worker(const char* name);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  void push(std::function<void()> task);
  /// Waits until fewer than `count` tasks are queued or running, and says whether that came.
  bool wait_below(std::size_t count, SteadyTime deadline = never);
  /// Runs what is queued and ends the thread. Later tasks are ignored. At the deadline it returns
  /// false and leaves the thread behind, so give one only if the tasks own all that they touch.
  bool stop(SteadyTime deadline = never);

 private:
  struct State;

  const char* const name_;
  const std::shared_ptr<State> state_;  // Shared with the thread, which may outlive this.
};

}  // namespace rankmeter::detail
