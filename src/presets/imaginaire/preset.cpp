#include "presets/imaginaire/preset.hpp"

namespace rankmeter::detail::presets {

const Definition& imaginaire() {
  static constexpr Definition definition{.name = "imaginaire",
                                         .periods = {.every = 100},
                                         .make_schedule = make_schedule<ImaginaireSchedule>,
                                         .make_format = imaginaire_format};
  return definition;
}

}  // namespace rankmeter::detail::presets
