// Imaginaire: its schedule, and its definition. format.cpp has what it writes.
#pragma once

#include "presets/schedule.hpp"

namespace rankmeter::detail::presets {

const Definition& imaginaire();
std::unique_ptr<Format> imaginaire_format(const Options& options);

class ImaginaireSchedule final : public PresetSchedule {
 public:
  explicit ImaginaireSchedule(const Options& options) : PresetSchedule(options, imaginaire()) {}
};

}  // namespace rankmeter::detail::presets
