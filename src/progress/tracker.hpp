#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

#include "progress/epochs.hpp"
#include "rankmeter/options.hpp"

namespace rankmeter::detail {

/// Turns the times at which steps end into `Progress`. Not thread-safe. `now` is a steady clock's.
///
/// Step numbers may skip: step 200 after step 100 counts as 100 steps. A report at a process's
/// first step has no ETA.
///
/// The ETA adds the validations to come. One costs the mean of those that were timed, or else
/// `validation_batches` steps, or nothing. Their number is the remaining steps over
/// `validation_every`; or else they come as often as so far, and once if none was timed yet.
class ProgressTracker {
 public:
  /// Gives the operations a second that all ranks together can do, if that is known by now.
  using PeakFlops = std::function<std::optional<double>()>;

  ProgressTracker(const Options& options, const StepCounting& counting, Seconds now,
                  PeakFlops peak_flops = {});

  /// Throws `std::invalid_argument`, and changes nothing, if the update makes no sense.
  void update(const ProgressUpdate& update, Seconds now);
  /// A call to `step`. It changes nothing if a flush has ended that step.
  void end_step(std::int64_t step, Seconds now);
  /// A call to `flush`. It ends the step if that is a new one, but at 0 it comes before training.
  void flush_at(std::int64_t step, Seconds now);
  /// The figures of the window that ends here, all but GPU memory.
  Progress end_window(Seconds now);

  /// The time of all steps that have ended, the start-up included.
  [[nodiscard]] double training_seconds() const { return training_seconds_; }
  [[nodiscard]] bool paused() const { return paused_; }
  /// Whether that step is the run's last, if that is known.
  [[nodiscard]] bool is_last(std::int64_t step) const {
    return total_steps_ && step - first_step_ + 1 >= *total_steps_;
  }

 private:
  /// Some steps and the time that they took.
  struct Span {
    double steps = 0;
    double seconds = 0;

    void add(const Span& other);
    [[nodiscard]] std::optional<double> mean() const;
  };

  /// Something of which each step does a known amount, such as samples.
  class Throughput {
   public:
    void set(double each_step) { each_step_ = each_step; }
    void add(const Span& span);
    /// The amount a second since the last call. If no step was timed, that at `step_seconds`.
    std::optional<double> take(std::optional<double> step_seconds);

   private:
    std::optional<double> each_step_;
    double amount_ = 0;
    double seconds_ = 0;
  };

  /// Gives the time since the last call to the step that is under way, or to the pause.
  void advance(Seconds now, bool paused);
  void count_up_to(std::int64_t step, Seconds now);
  void record(const Span& span);
  /// The pause since the last step, if it is long enough to have been a validation.
  [[nodiscard]] std::optional<double> validation_seconds() const;
  [[nodiscard]] std::optional<double> eta(std::optional<double> step_seconds) const;

  std::optional<std::int64_t> total_steps_;
  std::int64_t first_step_;
  std::int64_t rolling_steps_;
  Seconds start_;
  EpochTracker epochs_;
  PeakFlops peak_flops_;

  Throughput samples_;
  Throughput flops_;
  std::optional<std::int64_t> batches_;
  std::optional<std::int64_t> validation_every_;
  std::optional<std::int64_t> validation_batches_;
  bool paused_ = false;

  Seconds mark_;                      ///< All time up to here is accounted for.
  std::optional<std::int64_t> step_;  ///< The last that ended, or the checkpoint's.
  bool stepped_ = false;              ///< By `end_step`.
  bool warm_ = false;                 ///< The start-up is over.
  double open_step_seconds_ = 0;
  double open_pause_seconds_ = 0;  ///< Since the last step.
  double paused_seconds_ = 0;
  double training_seconds_ = 0;

  Span start_up_;  ///< Up to the first step's end. Stands in until there is anything better.
  Span lifetime_;
  std::deque<Span> recent_;
  double recent_steps_ = 0;
  int validations_ = 0;
  double validations_seconds_ = 0;

  std::int64_t window_steps_ = 0;
  Span window_;
};

}  // namespace rankmeter::detail
