// The list of presets, and what the runtime takes from one.
//
// Every preset differs from its original in these ways, beside those in the manual and in its own
// preset.hpp:
//
// - Nothing is copied from the GPU or sent between ranks at each step. To show the latest value, or
//   the mean of the latest steps, the schedule ends an extra window at the right step, and the
//   format combines ordinary reports.
// - Ranks may write different names.
// - TensorBoard is on by default. `jsonl=False` also switches off the preset's own files.
// - An unknown figure is left out, and the ETA needs `total_steps`. Step times leave out the first
//   step and validation, and come from a steady clock.
// - Without torch's allocator, the console's memory is what the driver counts for the whole device.
// - A line's prefix names rankmeter in place of the module, or of VISSL's file and line. It has
//   colour only on a terminal.
// - The file that copies the console holds the preset's lines, and no alerts or warnings.
// - A meter with `each_step` gets an unsmoothed point for each step in TensorBoard, in place of the
//   preset's. Lines and totals such as `total_loss` stay as they are.
// - A second flush at one step is a window of its own. metrics.jsonl and the Imaginaire preset join
//   it with the first; the other presets treat it as their originals do.
// - Once the primary has called `write_each`, a line of more than 128 fields shows its vectors in
//   short. JSON keeps every element.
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
