// How a long wait lets its own thread notice Ctrl-C.
#pragma once

#include <functional>
#include <utility>

namespace rankmeter::detail {

/// While it lives, this thread's waits call `check` every 50 ms or so. `check` ends them by cutting
/// their `WaitLimit` short.
class Interruptible {
 public:
  explicit Interruptible(std::function<void()> check)
      : check_(std::move(check)), outer_(std::exchange(current, this)) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { current = outer_; }

  static void poll() {
    if (current != nullptr) current->check_();
  }

 private:
  static inline thread_local const Interruptible* current = nullptr;

  std::function<void()> check_;
  const Interruptible* outer_;
};

}  // namespace rankmeter::detail
