#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "rankmeter/options.hpp"
#include "window/schedule.hpp"

namespace rankmeter::detail::presets {

class Format;
class PresetSchedule;

/// All that makes one preset. Each has a folder, and is listed in presets.cpp.
struct Definition {
  std::string_view name;
  Periods periods;
  std::int64_t window = 0;  ///< The default of `PresetOptions::window`; 0 if it has none.
  std::int64_t first_step = 1;
  std::int64_t first_epoch = 0;
  /// The members of `PresetOptions` that it reads, beside `steps_per_epoch`. Others are refused.
  std::array<std::string_view, 8> settings{};
  /// Optional: throws `std::invalid_argument` for settings that do not go together.
  void (*check)(const PresetOptions&) = nullptr;

  std::unique_ptr<PresetSchedule> (*make_schedule)(const Options&) = nullptr;
  std::unique_ptr<Format> (*make_format)(const Options&) = nullptr;
};

}  // namespace rankmeter::detail::presets
