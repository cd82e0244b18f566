#include "base/locks.hpp"

#include <algorithm>
#include <array>
#include <cassert>
#include <chrono>
#include <cstddef>
#include <ctime>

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

timespec to_timespec(SteadyTime time) {
  const std::chrono::nanoseconds since = std::max(time, SteadyTime()).time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(since);
  return {.tv_sec = seconds.count(), .tv_nsec = (since - seconds).count()};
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

Condition::Condition() {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);  // That of `std::chrono::steady_clock`.
  pthread_cond_init(&condition_, &attributes);
  pthread_condattr_destroy(&attributes);
}

bool Condition::wait(Mutex& held, SteadyTime deadline) {
  count(held.order_, -1);
  bool in_time = true;
  if (deadline == never) {
    pthread_cond_wait(&condition_, held.mutex_.native_handle());  // It sets no timer.
  } else {
    const timespec end = to_timespec(deadline);
    pthread_cond_timedwait(&condition_, held.mutex_.native_handle(), &end);
    in_time = steady_now() < deadline;
  }
  count(held.order_, 1);
  return in_time;
}

}  // namespace rankmeter::detail
