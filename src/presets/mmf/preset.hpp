// MMF: its schedule, and its definition. format.cpp has what it writes.
#pragma once

#include "presets/schedule.hpp"

namespace rankmeter::detail::presets {

const Definition& mmf();
std::unique_ptr<Format> mmf_format(const Options& options);

class MmfSchedule final : public PresetSchedule {
 public:
  explicit MmfSchedule(const Options& options) : PresetSchedule(options, mmf()) {}

  /// Its rolling figures rest on the log interval.
  [[nodiscard]] StepCounting counting() const override;

 private:
  /// A line shows its own step's values.
  [[nodiscard]] bool cuts_extra(std::int64_t step) const override { return logs(step + 1); }
};

}  // namespace rankmeter::detail::presets
