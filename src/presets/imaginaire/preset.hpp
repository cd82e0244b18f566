// Imaginaire: its schedule, and its definition. format.cpp has what it writes.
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
