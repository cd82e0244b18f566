#include "presets/vissl/preset.hpp"

namespace rankmeter::detail::presets {

const Definition& vissl() {
  static constexpr Definition definition{.name = "vissl",
                                         .periods = {.every = 10, .histograms_every = 310},
                                         .first_step = 0,
                                         .settings = {"window", "batch_size"},
                                         .make_schedule = make_schedule<VisslSchedule>,
                                         .make_format = vissl_format};
  return definition;
}

}  // namespace rankmeter::detail::presets
