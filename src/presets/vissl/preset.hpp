// VISSL: its schedule, and its definition. format.cpp has what it writes.
//
// Where it differs from VISSL:
//
// - VISSL rounds to five decimals, so 4e-6 is 0.0. Here TensorBoard and metrics.json are not
//   rounded, and a line keeps five digits where five decimals would leave 0.
// - Times under 1 ms and rates under 1 a second keep their fraction, where VISSL truncates them to
//   0.
// - A list of learning rates makes VISSL's TensorBoard hook throw. Here the first group has the
//   tag, and each group has `Training/Learning_rate/<group>`.
// - JSON has `null` for NaN. The key `nonfinite` counts such values since the last line, if there
//   were any.
// - VISSL's ETA counts the finished step, warm-up and test batches. Ours counts the steps that
//   remain, and adds the test phases to come.
// - The first line has a time, a rate and an ETA of 0, as in VISSL, but TensorBoard gets no point
//   for them.
// - "Logging Parameter gradients" comes after a step's other lines, not before.
// - An epoch's meters print as in "Rank: 0, name: train_accuracy, value: {'top_1': {0: 13.5}}".
//   Metrics and outputs are sorted, with top_5 before top_10, not in the configuration's order.
// - Without `steps_per_epoch` the `train/` meters are left out with a warning, and metrics.json has
//   no lines for training phases. metrics.jsonl still has their windows.
// - `max_iterations` is in the first line of each start, from step 1 on. VISSL loses it at a
//   resume.
// - An extra key shows if it was set since the last line, not only at the logged step. Keys that
//   come together are sorted by name.
// - VISSL writes histograms again at each phase's end, on another axis, and resets peak memory.
//   Here there is one axis and no reset.
// - After a resume, `phase_idx` leaves out the earlier test phases.
// - `every=0` never logs, where VISSL divides by zero.
#pragma once

#include "presets/schedule.hpp"

namespace rankmeter::detail::presets {

inline const Definition& vissl();
std::unique_ptr<Format> vissl_format(const Options& options);

class VisslSchedule final : public PresetSchedule {
 public:
  explicit VisslSchedule(const Options& options) : PresetSchedule(options, vissl()) {}

 private:
  [[nodiscard]] bool is_log_step(std::int64_t step) const override {
    return step == 1 || divides(every(), step) || (step <= 100 && divides(5, step));
  }
  /// A line shows its own step's values.
  [[nodiscard]] bool cuts_extra(std::int64_t step) const override { return logs(step + 1); }
};

inline const Definition& vissl() {
  static constexpr Definition definition{.name = "vissl",
                                         .periods = {.every = 10, .histograms_every = 310},
                                         .first_step = 0,
                                         .settings = {"window", "batch_size"},
                                         .make_schedule = make_schedule<VisslSchedule>,
                                         .make_format = vissl_format};
  return definition;
}

}  // namespace rankmeter::detail::presets
