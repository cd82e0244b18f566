#include "runtime/life_cycle.hpp"

#include <cassert>
#include <stdexcept>

namespace rankmeter::detail {

void LifeCycle::move_to(State next) {
  assert(state() < State::closed && next != State::orphaned);
  state_.store(next, std::memory_order_release);
}

void LifeCycle::mark_caller() {
  const bool is_trainer = pthread_equal(pthread_self(), trail_.trainer()) != 0;
  std::atomic<bool>& called = is_trainer ? trainer_called_ : others_called_;
  if (!called.load(std::memory_order_relaxed)) called.store(true, std::memory_order_relaxed);
}

bool LifeCycle::refuse() {
  if (!forked()) {
    if (state() == State::closed) {
      throw std::logic_error("this logger is closed; make a new one to log more");
    }
    ++diagnostics_.dropped;
    diagnostics_.warn_once("left", "the logger has ended, so what is still logged is dropped");
  } else if (state_.exchange(State::orphaned) != State::orphaned) {
    // Another thread may have held any lock at the fork, so this takes none.
    diagnostics_.warn(
        "a logger does nothing in a forked child; return the values to the parent and write them "
        "there");
  }
  return false;
}

}  // namespace rankmeter::detail
