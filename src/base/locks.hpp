// Locks that clang's -Wthread-safety can follow, and the order in which a thread may take them.
//
// A `leaf` guards one object's members, and the meter table's is never held over a wait. Below all
// the mutexes, each meter's row has a spin lock. The threads, and the locks that they take:
//
//   any that writes     leaf; device_link and device for a new meter or a device value;
//                       sink_group for a scalar, a text or an image
//   step, flush, close  all; holding `steps`, it owns the step counter and the flow of windows
//   rankmeter           sink_group, trouble, leaf; the background thread, which owns the exchange,
//                       the communicator and the detectors
//   rankmeter-watch     sink_group, trouble, leaf; stalls, early NaNs and reading the mailbox's
//                       letters. It waits for nobody, and never needs the GIL.
//   rankmeter-post      leaf; the mailbox's calls, which may block
//   rankmeter-stack     none; reads the trainer's Python frames
//   rankmeter-link      none; connects the ranks in Python under torch
//   rankmeter-tcp       none; their all-reduce over TCP
//   rankmeter-print     process; writes to the console
//   rankmeter-nccl      trouble, leaf; waits for NCCL, and aborts it at the timeout
//   rankmeter-copy      sink_group, leaf; scalars and images on their way from the device
//   rankmeter-mem       leaf; asks an allocator for its figures
//   rankmeter-full      leaf; with several ranks, reads how full this rank's GPU is
//   rankmeter-sink      leaf; one for each sink, and one for `derive`
//   rankmeter-write     leaf; a SummaryWriter's files
//   rankmeter-mean      leaf; the communicator of a SummaryWriter's group
//   short-lived ones    none; one call of CUDA, NCCL, c10d or mpi4py that may never return, and is
//                       then abandoned
//
// The named threads are batch threads, because a rank is often bound to one core.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

#include "base/clock.hpp"

#ifdef __clang__
#define RANKMETER_LOCKING(attribute) __attribute__((attribute))
#else
#define RANKMETER_LOCKING(attribute)
#endif

/// After a member: it is read and written only while that lock is held.
#define RANKMETER_GUARDED_BY(lock) RANKMETER_LOCKING(guarded_by(lock))
/// After a function: its caller holds that lock.
#define RANKMETER_REQUIRES(lock) RANKMETER_LOCKING(requires_capability(lock))

namespace rankmeter::detail {

/// A thread may take a mutex only if all that it holds stand earlier here. Builds with assertions
/// check that.
enum class LockOrder : std::uint8_t {
  steps,        ///< The step counter and the flow of windows.
  device_link,  ///< Opening the device, and giving it up.
  device,       ///< The device's buffers and launches.
  sink_group,   ///< The list of sinks.
  trouble,      ///< What one of the parts that watch for trouble has heard of it.
  leaf,         ///< No mutex is taken under one of these, but for the last.
  process,      ///< Taken by `fork` and `exit`, which a signal handler may call at any moment.
};

class RANKMETER_LOCKING(capability("mutex")) Mutex {
 public:
  explicit Mutex(LockOrder order = LockOrder::leaf) : order_(order) {}

  void lock() RANKMETER_LOCKING(acquire_capability());
  /// It cannot deadlock, so it may come in any order.
  [[nodiscard]] bool try_lock() RANKMETER_LOCKING(try_acquire_capability(true));
  void unlock() RANKMETER_LOCKING(release_capability());

 private:
  friend class Condition;

  std::mutex mutex_;
  LockOrder order_;
};

/// For sections of a few nanoseconds, under which no lock is taken. It costs one atomic operation
/// where a mutex costs two.
class RANKMETER_LOCKING(capability("spin lock")) SpinLock {
 public:
  void lock() RANKMETER_LOCKING(acquire_capability()) {
    while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() RANKMETER_LOCKING(release_capability()) {
    held_.store(false, std::memory_order_release);
  }

 private:
  std::atomic<bool> held_ = false;
};

/// Holds a `Mutex` or a `SpinLock` for a scope.
template <typename Lockable>
class RANKMETER_LOCKING(scoped_lockable) Lock {
 public:
  explicit Lock(Lockable& lock) RANKMETER_LOCKING(acquire_capability(lock)) : lock_(lock) {
    lock.lock();
  }
  Lock(Lockable& held, std::adopt_lock_t /*tag*/) RANKMETER_REQUIRES(held) : lock_(held) {}
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() RANKMETER_LOCKING(release_capability()) { lock_.unlock(); }

 private:
  Lockable& lock_;
};

/// Lets go of a held mutex for a scope.
class RANKMETER_LOCKING(scoped_lockable) Unlock {
 public:
  explicit Unlock(Mutex& held) RANKMETER_LOCKING(release_capability(held)) : mutex_(held) {
    held.unlock();
  }
  Unlock(const Unlock&) = delete;
  Unlock& operator=(const Unlock&) = delete;
  ~Unlock() RANKMETER_LOCKING(release_capability()) { mutex_.lock(); }

 private:
  Mutex& mutex_;
};

/// Built for a glibc before 2.30, as the wheels are, `std::condition_variable` times its waits by
/// the wall clock, which may be set back. This one does not.
class Condition {
 public:
  Condition();
  Condition(const Condition&) = delete;
  Condition& operator=(const Condition&) = delete;
  ~Condition() { pthread_cond_destroy(&condition_); }

  /// Returns false at the deadline. It may also return for no reason, so call it in a loop.
  bool wait(Mutex& held, SteadyTime deadline = never) RANKMETER_REQUIRES(held);
  void notify_one() { pthread_cond_signal(&condition_); }
  void notify_all() { pthread_cond_broadcast(&condition_); }

 private:
  pthread_cond_t condition_{};
};

}  // namespace rankmeter::detail
