#include "presets/mmf/preset.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace rankmeter::detail::presets {
namespace {

void check_settings(const PresetOptions& given) {
  const PresetOptions defaults;
  if (!given.lightning || (given.monitor == defaults.monitor && !given.maximize)) return;
  throw std::invalid_argument(std::string("the mmf preset has no use for ") +
                              (given.monitor != defaults.monitor ? "monitor" : "maximize") +
                              " with lightning: leave it out");
}

}  // namespace

const Definition& mmf() {
  static constexpr Definition definition{
      .name = "mmf",
      .periods = {.every = 100},
      .window = 20,
      .first_epoch = 1,
      .settings = {"window", "losses", "json", "lightning", "experiment", "monitor", "maximize"},
      .check = check_settings,
      .make_schedule = make_schedule<MmfSchedule>,
      .make_format = mmf_format};
  return definition;
}

StepCounting MmfSchedule::counting() const {
  constexpr std::int64_t longest_interval = 10'000;
  StepCounting counting = PresetSchedule::counting();
  counting.rolling_steps =
      every() > 0 ? std::min(every(), longest_interval) : StepCounting().rolling_steps;
  return counting;
}

}  // namespace rankmeter::detail::presets
