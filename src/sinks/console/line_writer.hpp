#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <system_error>

#include "base/locks.hpp"

namespace rankmeter::detail {

/// Writes lines to a descriptor whose reader may have stopped reading. Thread-safe.
///
/// The descriptor is shared with the trainer, so it cannot be made non-blocking. A thread blocks in
/// the callers' place, and lives only while there is something to write.
///
/// Up to 4 MiB of lines wait for each stream. A line in the place of dropped ones says how many,
/// and `Health::dropped` counts those that a report, an alert or an incident pushed out. The exit
/// waits 30 s at most, and gives up after 2 s in which nothing is read.
class LineWriter : public std::enable_shared_from_this<LineWriter> {
 public:
  struct Outcome {
    std::int64_t dropped = 0;   ///< Older lines that had to make room for this one.
    std::error_code failure{};  ///< Of the write, if that was waited for.
  };

  static constexpr std::size_t default_max_bytes = std::size_t{4} << 20U;

  /// Standard output and standard error each have one writer in a process, whose lines the exit
  /// waits for as long as they are being read. A forked child gets its own, without taking a lock.
  static std::shared_ptr<LineWriter> of(int descriptor);

  /// Must be owned by a `shared_ptr`. Beyond `max_bytes` of waiting lines, the oldest are dropped.
  explicit LineWriter(int descriptor, std::size_t max_bytes = default_max_bytes)
      : descriptor_(descriptor), max_bytes_(max_bytes) {}

  /// Returns when the line, with its line break, is written, or at once if the descriptor has no
  /// room. One that has room and blocks anyway, such as a file on a dead server, costs one second.
  Outcome write(std::string line);
  /// Waits until all is written, but not beyond `deadline`, nor once the reader has taken nothing
  /// for `patience`. It takes no lock, since a signal handler may call `exit` at any moment.
  void finish(SteadyTime deadline, Seconds patience) const;

 private:
  bool start() RANKMETER_REQUIRES(mutex_);
  void run();
  /// Whether the line of that number was written in time.
  bool await(std::int64_t number) RANKMETER_REQUIRES(mutex_);

  const int descriptor_;
  const std::size_t max_bytes_;
  const pid_t process_ = ::getpid();

  Mutex mutex_{LockOrder::process};  // A warning may be given under any other.
  Condition work_;
  Condition written_;
  std::deque<std::string> lines_ RANKMETER_GUARDED_BY(mutex_);
  std::size_t bytes_ RANKMETER_GUARDED_BY(mutex_) = 0;
  std::int64_t untold_drops_ RANKMETER_GUARDED_BY(mutex_) = 0;
  std::error_code failure_ RANKMETER_GUARDED_BY(mutex_);  ///< Of the latest write.
  bool running_ RANKMETER_GUARDED_BY(mutex_) = false;
  /// A caller has given up, so nobody waits until all is written.
  bool behind_ RANKMETER_GUARDED_BY(mutex_) = false;

  // These change only under the lock. Lines are numbered from 1.
  std::atomic<std::int64_t> last_given_ = 0;
  std::atomic<std::int64_t> last_written_ = 0;
  std::atomic<SteadyTime> write_began_ = never;
};

}  // namespace rankmeter::detail
