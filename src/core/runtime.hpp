#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "core/exchange.hpp"
#include "core/nccl_watchdog.hpp"
#include "core/process.hpp"
#include "core/progress_tracker.hpp"
#include "core/publisher.hpp"
#include "core/recorder.hpp"
#include "core/schedule.hpp"
#include "core/summaries.hpp"

namespace rankmeter::detail {

/// Steps travel as doubles, and must stay exact.
inline constexpr std::int64_t max_step = (std::int64_t{1} << 53U) - 1;

/// What a logger and its handles share: the parts, and the life of a window from `step` to `close`.
class Runtime {
 public:
  /// Collective, unless `backends.on_demand`.
  static std::shared_ptr<Runtime> open(Options options, std::shared_ptr<Communicator> communicator,
                                       Backends backends);

  /// Leads every call that logs. It throws after `close`. It is false, and the call does nothing,
  /// in a forked child and after a close that nobody asked for, which other threads cannot foresee.
  [[nodiscard]] bool accepts() {
    return (!forked() && !closed_.load(std::memory_order_acquire)) || refuse();
  }
  [[nodiscard]] bool forked() const { return forks.load(std::memory_order_relaxed) != forks_; }
  [[nodiscard]] bool closed() const { return closed_; }

  [[nodiscard]] const Peers& peers() const { return peers_; }
  [[nodiscard]] const Clock& clock() const { return backends_.clock; }
  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  DeviceLink& device() { return device_; }
  MeterTable& meters() { return meters_; }
  Recorder& recorder() { return recorder_; }
  HistogramQueue& histograms() { return histograms_; }
  Summaries& summaries() { return summaries_; }

  // These are `Logger`'s and `Access`'s calls of the same names.
  void progress(const ProgressUpdate& update);
  std::optional<Flush> step(std::int64_t step, std::optional<Stream> stream);
  Flush flush(std::int64_t step, std::optional<Stream> stream);
  Flush flush_only(const MeterState& meter, std::int64_t step, std::optional<Stream> stream);
  [[nodiscard]] Health health() const;
  void reopen_sinks(const Options& options);
  void drain(Seconds timeout);
  void close(std::optional<Stream> stream);
  void leave(bool failed) noexcept;

 private:
  Runtime(const Options& options, std::shared_ptr<Communicator> communicator, Backends backends);
  void start(const Options& options);
  bool refuse();
  /// Or at once, where the communicator allows no thread.
  void in_background(std::function<void()> task);
  [[nodiscard]] Seconds sink_timeout() const;
  static Flush nothing(std::int64_t step);

  // For these, `mutex_` is held.
  void end_step(std::int64_t step, std::optional<Stream> stream);
  Flush flush_and_check(std::optional<Stream> stream);
  void time_window(Role role);
  Flush flush_all(Role role, std::optional<Stream> stream);
  Flush submit(Window window, DeviceFlush request);
  void flush_device(Window& window, DeviceFlush request);
  std::vector<Alert> shut_down(Role role, bool failed);
  void await_timers(const Patience& patience);
  bool await_collectives(Role role);

  /// The background thread's part of a flush.
  void finish(Window& window);

  const unsigned forks_ = watch_forks();
  const Backends backends_;
  const Schedule schedule_;
  const bool raises_;
  const bool threaded_;
  const std::shared_ptr<Diagnostics> diagnostics_;
  Patience peer_patience_;
  Patience device_patience_;
  Peers peers_;
  Names names_;
  DeviceLink device_;
  MeterTable meters_;
  Recorder recorder_;
  HistogramQueue histograms_;
  Sinks sinks_;
  Summaries summaries_;
  Exchange exchange_;
  Publisher publisher_;
  NcclWatchdog watchdog_;
  std::shared_ptr<void> folder_claim_;

  std::atomic<bool> closed_ = false;
  std::atomic<bool> left_ = false;  // Closed, though nobody asked.
  std::atomic<bool> warned_of_fork_ = false;
  std::atomic<bool> all_closed_ = false;
  std::atomic<bool> just_raised_ = false;  // The last step or flush threw `NonFiniteError`.

  std::mutex mutex_;  // Orders steps, flushes and the close, and guards what follows.
  ProgressTracker progress_;
  StepLog steps_;
  std::optional<std::int64_t> last_named_;    // By `step`, `flush` or `resume_step`.
  std::optional<std::int64_t> last_stepped_;  // By `step` or `resume_step`.
  std::uint64_t windows_ = 0;
  SteadyTime window_began_ = std::chrono::steady_clock::now();
  Seconds longest_window_{};
  std::optional<Flush> unchecked_;  // The window for whose alerts the next flush raises.

  Worker background_{"rankmeter"};  // Last, so that it ends before what it uses.
};

}  // namespace rankmeter::detail
