// MMF: its schedule, and its definition. format.cpp has what it writes.
//
// Keys come in MMF's order. In training, a dataset's keys take their place at the first logged
// update that comes from it. Within one update, and between the datasets of a validation, the order
// is that of `losses`, or else by name.
//
// Where it differs from MMF:
//
// - The event folder lies in the run's folder, not in logs/. train.log is the only log; MMF has one
//   more for each start and rank.
// - `ups` and the ETA use the true rate over the last `every` updates. MMF floors the seconds, and
//   miscounts a short interval.
// - Rates print as "1.0" and "4e-06", not "1." and "0.".
// - `/avg` covers every update, not one in 100. A NaN is left out of it and alerted, where in MMF
//   it spoils it for good.
// - With several datasets, one that did not give the logged update has its mean since the last line
//   plotted, and that enters the median. MMF repeats its old value, or omits it. Until it has given
//   a logged update its keys come last, and if it gave no update it gets no point.
// - TensorBoard's validation and test losses are the pass's mean, not the last batch's.
// - The ETA ends at "0ms". Once a validation was timed, that time replaces the guess of one update
//   for each batch.
// - `time` is the training time since the last line, and does not restart after validation.
// - With `lightning`, steps do not restart at each epoch.
// - Only names under `train/` are smoothed, not every name that contains "train".
// - JSON has the same digits, without quotes.
// - The `best_` fields cover this process, and do not survive a resume.
// - W&B gets the learning rate as `lr`, not `train/learning_rate`.
#pragma once

#include "presets/schedule.hpp"

namespace rankmeter::detail::presets {

const Definition& mmf();
std::unique_ptr<Format> mmf_format(const Options& options);

class MmfSchedule final : public PresetSchedule {
 public:
  explicit MmfSchedule(const Options& options) : PresetSchedule(options, mmf()) {}

  /// Its rolling figures rest on the log interval.
  [[nodiscard]] StepCounting counting() const override;

 private:
  /// A line shows its own step's values.
  [[nodiscard]] bool cuts_extra(std::int64_t step) const override { return logs(step + 1); }
};

}  // namespace rankmeter::detail::presets
