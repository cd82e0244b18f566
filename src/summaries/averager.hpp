#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/diagnostics.hpp"
#include "base/locks.hpp"
#include "summaries/entry_queue.hpp"
#include "summaries/mean_table.hpp"

namespace rankmeter::detail {

/// Averages scalars over the ranks, by curve and step. Thread-safe.
///
/// The ranks share no schedule of calls, so a thread on each meets the others twice a second, and
/// brings whatever its rank has gathered. The primary's own values need no meeting.
class Averager : public std::enable_shared_from_this<Averager> {
 public:
  /// `hosts` are the ranks'. `patience` is the `MeanTable`'s.
  Averager(std::shared_ptr<Communicator> communicator, std::vector<std::string> hosts,
           Seconds patience, std::shared_ptr<Diagnostics> diagnostics);
  void start();

  // For the thread that writes.

  /// False, and the point is left to the caller, once the other ranks have been lost.
  [[nodiscard]] bool add(const ScalarPoint& point);
  /// All that this rank wrote before a flush has been added.
  void mark_flush();
  /// On other ranks than the primary there is never any.
  MeanTable::Settled take();

  // For the trainer. These wait, `timeout` at most.

  /// For the other ranks to come as far as this rank's last flush, unless they missed the one
  /// before.
  void await_flush(Seconds timeout, const WaitCheck& interrupted);
  /// For them to close. All points are settled afterwards.
  void close(Seconds timeout, const WaitCheck& interrupted);

 private:
  void run();
  /// One meeting. False after the last.
  bool meet();
  void end(std::string_view failure);
  /// Has the thread meet the others without a pause, until all have flushed that often.
  bool await(double flushes, Seconds timeout, const WaitCheck& interrupted);

  const std::vector<std::string> hosts_;
  const std::shared_ptr<Diagnostics> diagnostics_;
  WaitLimit limit_{Seconds::max()};  // A rank that was stopped may come back at any time.
  Peers peers_;
  Repeats repeats_;  // The writing thread's.

  Mutex mutex_;
  Condition changed_;
  Tallies outbox_ RANKMETER_GUARDED_BY(mutex_);
  MeanTable table_ RANKMETER_GUARDED_BY(mutex_);
  // Counts of flushes, as they cross the all-reduce. A close counts as more than any.
  double own_flushes_ RANKMETER_GUARDED_BY(mutex_) = 0;
  double common_flushes_ RANKMETER_GUARDED_BY(mutex_) = 0;
  double awaited_flushes_ RANKMETER_GUARDED_BY(mutex_) = 0;

  Worker worker_{"rankmeter-mean"};
};

}  // namespace rankmeter::detail
