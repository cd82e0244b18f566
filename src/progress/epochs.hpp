#pragma once

#include <cstdint>
#include <optional>

#include "rankmeter/options.hpp"

namespace rankmeter::detail {

/// How a trainer numbers its steps and epochs.
struct StepCounting {
  std::int64_t first_step = 1;
  std::int64_t first_epoch = 0;
  std::optional<std::int64_t> steps_per_epoch{};  ///< If known, epochs follow from the step.
  std::int64_t rolling_steps = 20;                ///< How many steps the rolling figures cover.
};

/// The epoch, the step within it and the last one's length: from what the trainer tells, or else
/// from `steps_per_epoch`.
class EpochTracker {
 public:
  EpochTracker(const StepCounting& counting, Seconds now) : counting_(counting), start_(now) {}

  void update(const ProgressUpdate& update, Seconds now);
  /// `steps` have ended, with `step` the last of them.
  void end_step(std::int64_t step, std::int64_t steps, Seconds now);
  /// Sets the members that concern epochs.
  void describe(Progress& progress) const;

 private:
  /// Ends the epoch under way. The next one starts now.
  void finish(std::int64_t epoch, Seconds now);

  StepCounting counting_;
  bool stepped_ = false;

  // The step that is under way.
  std::optional<std::int64_t> told_epoch_;
  std::optional<std::int64_t> told_epoch_step_;
  std::optional<Seconds> start_;  ///< Of its epoch; empty if this process did not see it.

  // The last step that ended.
  std::optional<std::int64_t> epoch_;
  std::optional<std::int64_t> epoch_step_;

  std::optional<std::int64_t> finished_epoch_;
  std::optional<double> finished_seconds_;
};

}  // namespace rankmeter::detail
