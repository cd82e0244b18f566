#include "presets/presets.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <stdexcept>

#include "presets/core_pytorch_utils/preset.hpp"
#include "presets/format.hpp"
#include "presets/imaginaire/preset.hpp"
#include "presets/mmf/preset.hpp"
#include "presets/vissl/preset.hpp"

namespace rankmeter::detail::presets {
namespace {

constexpr std::array all{vissl, core_pytorch_utils, mmf, imaginaire};

const Definition& find(std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto definition : all) {
    if (definition().name == name) return definition();
    names.push_back(definition().name);
  }
  throw std::invalid_argument(fmt::format("there is no preset \"{}\": choose {} or {}", name,
                                          fmt::join(names.begin(), names.end() - 1, ", "),
                                          names.back()));
}

void check_positive(std::string_view name, std::optional<std::int64_t> value) {
  if (value && *value < 1) {
    throw std::invalid_argument(
        fmt::format("the preset's {} is {}: give 1 or more, or leave it out", name, *value));
  }
}

/// A setting that is ignored today could never be given a meaning.
void refuse_unread(const Definition& definition, const PresetOptions& given) {
  const PresetOptions defaults;
  const auto check = [&](std::string_view name, auto member) {
    if (given.*member == defaults.*member || std::ranges::count(definition.settings, name) > 0) {
      return;
    }
    throw std::invalid_argument(
        fmt::format("the {} preset has no use for {}: leave it out", definition.name, name));
  };
  check("window", &PresetOptions::window);
  check("losses", &PresetOptions::losses);
  check("batch_size", &PresetOptions::batch_size);
  check("json", &PresetOptions::json);
  check("lightning", &PresetOptions::lightning);
  check("experiment", &PresetOptions::experiment);
  check("monitor", &PresetOptions::monitor);
  check("maximize", &PresetOptions::maximize);
}

}  // namespace

const Definition& definition_of(const Preset& preset) {
  const Definition& definition = find(preset.name);
  check_positive("steps_per_epoch", preset.options.steps_per_epoch);
  check_positive("window", preset.options.window);
  check_positive("batch_size", preset.options.batch_size);
  refuse_unread(definition, preset.options);
  if (definition.check != nullptr) definition.check(preset.options);
  return definition;
}

std::unique_ptr<Format> make_format(const Options& options) {
  assert(options.preset);
  return definition_of(*options.preset).make_format(options);
}

Pacing pacing_of(const Options& options) {
  if (!options.preset) return {std::make_unique<Schedule>(options)};
  std::unique_ptr<PresetSchedule> schedule = definition_of(*options.preset).make_schedule(options);
  const StepCounting counting = schedule->counting();
  return {std::move(schedule), counting};
}

}  // namespace rankmeter::detail::presets
