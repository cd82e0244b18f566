#include "progress/epochs.hpp"

#include <utility>

namespace rankmeter::detail {

void EpochTracker::update(const ProgressUpdate& update, Seconds now) {
  if (update.epoch && update.epoch != told_epoch_) {
    if (!stepped_) {
      start_ = now;
    } else if (told_epoch_ && !counting_.steps_per_epoch) {
      finish(*told_epoch_, now);
    }
    told_epoch_ = update.epoch;
  }
  if (update.epoch_step) told_epoch_step_ = update.epoch_step;
}

void EpochTracker::end_step(std::int64_t step, std::int64_t steps, Seconds now) {
  const bool first = !std::exchange(stepped_, true);
  const bool new_epoch = epoch_ && told_epoch_ != epoch_;
  epoch_ = told_epoch_;
  if (told_epoch_step_) {
    epoch_step_ = std::exchange(told_epoch_step_, std::nullopt);
  } else if (counting_.steps_per_epoch && step >= counting_.first_step) {
    epoch_step_ = (step - counting_.first_step) % *counting_.steps_per_epoch + 1;
  } else if (new_epoch || (first && step <= 1)) {
    epoch_step_ = steps;
  } else if (epoch_step_) {
    epoch_step_ = *epoch_step_ + steps;
  }
  if (first && epoch_step_ != steps) start_.reset();

  if (!counting_.steps_per_epoch || step < counting_.first_step) return;
  if (!epoch_)
    epoch_ = (step - counting_.first_step) / *counting_.steps_per_epoch + counting_.first_epoch;
  if (epoch_step_ == counting_.steps_per_epoch) finish(*epoch_, now);
}

void EpochTracker::finish(std::int64_t epoch, Seconds now) {
  if (start_) {
    finished_epoch_ = epoch;
    finished_seconds_ = (now - *start_).count();
  }
  start_ = now;
}

void EpochTracker::describe(Progress& progress) const {
  progress.epoch = epoch_ ? epoch_ : told_epoch_;
  if (epoch_) progress.epoch_step = epoch_step_;
  progress.finished_epoch = finished_epoch_;
  progress.finished_epoch_seconds = finished_seconds_;
}

}  // namespace rankmeter::detail
