#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "base/clock.hpp"

namespace rankmeter::testing {

/// A clock that stands still until a test moves it, so that no timeout passes by itself on a busy
/// machine, and none takes time.
class ManualClock {
 public:
  void pass(Seconds time) { now_ = detail::after(time, now_); }
  [[nodiscard]] std::function<detail::SteadyTime()> reader() const {
    return [this] {
      ++reads_;
      const std::scoped_lock lock(mutex_);
      ++reads_by_thread_[std::this_thread::get_id()];
      return now_.load();
    };
  }
  [[nodiscard]] std::map<std::thread::id, int> reads_by_thread() const {
    const std::scoped_lock lock(mutex_);
    return reads_by_thread_;
  }
  /// Returns once it has been read a few more times, as a wait does that polls.
  void await_reads(const std::stop_token& stop) const {
    const int enough = reads_ + 3;
    while (reads_ < enough && !stop.stop_requested()) std::this_thread::yield();
  }

 private:
  std::atomic<detail::SteadyTime> now_{};
  mutable std::atomic<int> reads_ = 0;
  mutable std::mutex mutex_;
  mutable std::map<std::thread::id, int> reads_by_thread_;
};

}  // namespace rankmeter::testing
