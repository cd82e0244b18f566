// The list of presets, and what the runtime takes from one.
#pragma once

#include <memory>

#include "presets/definition.hpp"
#include "progress/epochs.hpp"
#include "rankmeter/options.hpp"
#include "window/schedule.hpp"

namespace rankmeter::detail::presets {

/// Throws `std::invalid_argument` for an unknown name, and for settings that make no sense.
const Definition& definition_of(const Preset& preset);

/// When a run flushes, and how it counts.
struct Pacing {
  std::unique_ptr<const Schedule> schedule;
  StepCounting counting{};
};

/// That of `options.preset`, or else rankmeter's own. Throws as `definition_of` does.
Pacing pacing_of(const Options& options);

}  // namespace rankmeter::detail::presets
