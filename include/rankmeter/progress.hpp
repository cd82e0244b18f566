// How far a run has come, and how fast it goes. See docs/guides/progress.md.
#pragma once

#include <cstdint>
#include <optional>

namespace rankmeter {

/// What only the trainer knows, for `Logger::progress`. Each value holds until it is given again.
struct ProgressUpdate {
  std::optional<std::int64_t> epoch{};  ///< Of the step that is under way.
  std::optional<double> samples{};      ///< In each step, over all ranks.
  /// The number of that step within its epoch, from 1. It counts on by itself, so only a resume
  /// in the middle of an epoch needs it.
  std::optional<std::int64_t> epoch_step{};
  /// Batches so far, that step's included, where gradient accumulation makes them more than steps.
  std::optional<std::int64_t> batches{};
  /// True stops the steps' clock, as for validation or a checkpoint. False starts it again, and so
  /// does the end of a step.
  std::optional<bool> paused{};
  /// The steps from one validation to the next, and the batches in each. With them the ETA counts
  /// validation before any was timed.
  std::optional<std::int64_t> validation_every{};
  std::optional<std::int64_t> validation_batches{};
  std::optional<double> flops{};  ///< The operations of each step, over all ranks.
};

/// One device's memory in bytes. What is not known is left empty.
struct GpuMemory {
  std::optional<std::int64_t> peak_allocated_bytes{};  ///< From a framework's allocator.
  std::optional<std::int64_t> peak_reserved_bytes{};   ///< From a framework's allocator.
  std::optional<std::int64_t> reserved_bytes{};        ///< From a framework's allocator.
  std::optional<std::int64_t> used_bytes{};            ///< From the driver, for the whole device.
};

/// One rank's figures at the end of a window. What is not known is left empty.
///
/// Step times leave out pauses, and a process's first step, which holds the start-up. The figures
/// are not meters, so `Report::meters` lacks them. A preset's TensorBoard has its own tags instead.
struct Progress {
  std::optional<std::int64_t> total_steps{};
  std::optional<std::int64_t> epoch{};
  double elapsed_seconds = 0;                  ///< Since the logger was made.
  std::optional<double> step_seconds{};        ///< The mean in this window.
  std::optional<double> steps_per_second{};    ///< In this window.
  std::optional<double> samples_per_second{};  ///< In this window.
  std::optional<double> eta_seconds{};         ///< From `mean_step_seconds`, with pauses to come.
  GpuMemory gpu_memory{};

  std::int64_t steps = 0;  ///< That ended in this window: none, if its flush repeats a flush.
  std::optional<std::int64_t> epoch_step{};  ///< Steps done in this epoch.
  std::optional<std::int64_t> batches{};
  /// The part of `elapsed_seconds` that went to validation and other hooks: while paused, and from
  /// a step's end to a flush that repeats the step.
  double paused_seconds = 0;
  std::optional<double> mean_step_seconds{};     ///< Since the logger was made.
  std::int64_t rolling_steps = 0;                ///< The latest steps: 20, or the preset's number.
  std::optional<double> rolling_step_seconds{};  ///< Their mean.
  std::optional<double> rolling_eta_seconds{};   ///< From that mean, with pauses to come.
  /// The latest epoch that this process saw from its start to its end, and how long it took.
  std::optional<std::int64_t> finished_epoch{};
  std::optional<double> finished_epoch_seconds{};

  /// Model FLOPs utilisation in this window: `ProgressUpdate::flops` a second, as a share of all
  /// ranks' `peak_flops`. 0.4 is 40%.
  std::optional<double> mfu{};
  /// The most GPU memory that any rank holds, and that rank.
  std::optional<std::int64_t> max_gpu_memory_bytes{};
  std::optional<int> max_gpu_memory_rank{};
};

}  // namespace rankmeter
