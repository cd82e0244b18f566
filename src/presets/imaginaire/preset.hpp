// Imaginaire: its schedule, and its definition. format.cpp has what it writes.
//
// Where it differs from Imaginaire's trainer:
//
// - `time/iteration` is this interval's mean, where Imaginaire's lags by one. It includes data
//   loading, unless the trainer writes a timer of that name.
// - The close writes the last, incomplete window.
// - "Epoch:" counts the complete epochs, from 1. Without `steps_per_epoch` it shows the number that
//   was given to `progress`, so give that `current_epoch + 1`. The line then comes with the next
//   report of a later epoch.
// - Alerts go to standard error. Imaginaire and rankmeter.compat.imaginaire print them on standard
//   output.
#pragma once

#include "presets/schedule.hpp"

namespace rankmeter::detail::presets {

inline const Definition& imaginaire();
std::unique_ptr<Format> imaginaire_format(const Options& options);

class ImaginaireSchedule final : public PresetSchedule {
 public:
  explicit ImaginaireSchedule(const Options& options) : PresetSchedule(options, imaginaire()) {}
};

inline const Definition& imaginaire() {
  static constexpr Definition definition{.name = "imaginaire",
                                         .periods = {.every = 100},
                                         .make_schedule = make_schedule<ImaginaireSchedule>,
                                         .make_format = imaginaire_format};
  return definition;
}

}  // namespace rankmeter::detail::presets
