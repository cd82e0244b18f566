// VISSL: its schedule, and its definition. format.cpp has what it writes.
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
