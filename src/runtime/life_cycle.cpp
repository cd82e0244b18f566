#include "runtime/life_cycle.hpp"

#include <cassert>
#include <stdexcept>

namespace rankmeter::detail {

void LifeCycle::move_to(State next) {
  assert(state() < State::closed && next != State::orphaned);
  state_.store(next, std::memory_order_release);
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
