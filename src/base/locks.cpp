#include "base/locks.hpp"

#include <algorithm>
#include <array>
#include <cassert>
#include <cstddef>

namespace rankmeter::detail {
namespace {

#ifdef NDEBUG
constexpr bool checks_order = false;
#else
constexpr bool checks_order = true;
#endif

/// How many mutexes of each place in the order this thread holds.
thread_local std::array<int, static_cast<std::size_t>(LockOrder::process) + 1> held_here{};

void count(LockOrder order, int change) {
  if (checks_order) held_here[static_cast<std::size_t>(order)] += change;
}

[[maybe_unused]] bool holds_only_earlier_than(LockOrder order) {
  return std::all_of(held_here.begin() + static_cast<int>(order), held_here.end(),
                     [](int mutexes) { return mutexes == 0; });
}

}  // namespace

void Mutex::lock() {
  assert(holds_only_earlier_than(order_) && "locks are taken against LockOrder");
  mutex_.lock();
  count(order_, 1);
}

bool Mutex::try_lock() {
  if (!mutex_.try_lock()) return false;
  count(order_, 1);
  return true;
}

void Mutex::unlock() {
  count(order_, -1);
  mutex_.unlock();
}

bool Condition::wait(Mutex& held, SteadyTime deadline) {
  std::unique_lock lock(held.mutex_, std::adopt_lock);
  count(held.order_, -1);
  bool in_time = true;
  if (deadline == never) {
    condition_.wait(lock);  // It sets no timer.
  } else {
    in_time = condition_.wait_until(lock, deadline) == std::cv_status::no_timeout;
  }
  count(held.order_, 1);
  lock.release();
  return in_time;
}

}  // namespace rankmeter::detail
