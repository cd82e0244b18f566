#include "presets/schedule.hpp"

namespace rankmeter::detail::presets {

PresetSchedule::PresetSchedule(const Options& options, const Definition& definition)
    : Schedule(options, definition.periods),
      window_(options.preset->options.window.value_or(definition.window)),
      counting_{.first_step = definition.first_step,
                .first_epoch = definition.first_epoch,
                .steps_per_epoch = options.preset->options.steps_per_epoch} {
  if (window_ > 0) counting_.rolling_steps = window_;
}

bool PresetSchedule::flushes(std::int64_t step) const {
  return every() > 0 && (logs(step) || ends_epoch(step) || cuts_extra(step));
}

bool PresetSchedule::ends_epoch(std::int64_t step) const {
  return counting_.steps_per_epoch && step >= counting_.first_step &&
         completes(*counting_.steps_per_epoch, step - counting_.first_step);
}

}  // namespace rankmeter::detail::presets
