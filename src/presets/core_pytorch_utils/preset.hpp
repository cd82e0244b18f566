// core-pytorch-utils: its schedule, and its definition. format.cpp has what it writes.
//
// The original's trainer tells it which values are losses and which are evaluation results. Here
// names and timing tell:
//
// - Without `losses`, `total_loss` sums the names that contain "loss", except a `loss_scale` or
//   `loss_weight`. Any other mean that training writes, such as `kl`, may be a loss too, and gives
//   one warning unless `losses` is set. A `total_loss` that the trainer writes is used as it is.
// - A meter is an evaluation result if its name starts with val, valid, validation, eval,
//   evaluation, test or testing and one of "/_.-", or if it first comes in the trainer's own flush.
//   Such a flush may hold training steps too, so a name that returns in a scheduled window then
//   counts as training. In iteration mode, a name that comes only at steps right after a line, such
//   as 100 and 200, counts as evaluation too.
// - Without an `iter_time` timer, the time from one step to the next stands in.
//
// Where it differs from the original:
//
// - No stray spaces follow `data_time`.
// - Losses print in the order of `losses`, not of their first use. Without it, those that begin
//   together are sorted by name.
// - The close prints and plots the end of a run, which the original loses unless the period divides
//   it.
// - An epoch that is shorter than the period prints at its end, where the original prints nothing.
// - The console shows the latest validation loss, not an average.
// - A line still covers 20 of 50 steps, but all values reach metrics.jsonl and the NaN check.
// - Times are the slowest rank's mean in each window, not the mean of each step's slowest rank.
// - The time on hooks covers this process, so a resume does not make it negative. It needs no
//   `iter_time`.
// - There is only log_rank0.txt, not a file for each rank.
#pragma once

#include "presets/schedule.hpp"

namespace rankmeter::detail::presets {

const Definition& core_pytorch_utils();
std::unique_ptr<Format> core_pytorch_utils_format(const Options& options);

class CorePytorchUtilsSchedule final : public PresetSchedule {
 public:
  explicit CorePytorchUtilsSchedule(const Options& options)
      : PresetSchedule(options, core_pytorch_utils()), total_steps_(options.total_steps) {}

  /// Whether the line of this step waits for the next step, since an evaluation may come between
  /// them. In epoch mode the original evaluates only after it has printed.
  [[nodiscard]] bool holds_line(std::int64_t step) const {
    return !counting().steps_per_epoch && logs(step);
  }
  /// Whether a window ends here for nothing but to print the line that was held.
  [[nodiscard]] bool only_frees_line(std::int64_t step) const {
    return step > 0 && holds_line(step - 1) && !cuts_for_values(step);
  }

 private:
  [[nodiscard]] bool is_log_step(std::int64_t step) const override;
  [[nodiscard]] bool cuts_extra(std::int64_t step) const override;
  [[nodiscard]] bool cuts_for_values(std::int64_t step) const;
  /// Whether it shows values `ahead` steps after this one.
  [[nodiscard]] bool shows(std::int64_t step, std::int64_t ahead) const;

  std::optional<std::int64_t> total_steps_;
};

}  // namespace rankmeter::detail::presets
