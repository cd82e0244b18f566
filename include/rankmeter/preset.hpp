// The schedules, tags and line shapes of other loggers. See docs/reference/presets.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace rankmeter {

/// The settings of the logger that is replaced. Each preset reads those that name it.
struct PresetOptions {
  /// All: epochs follow from the step, and each one's end is a flush. It puts core-pytorch-utils
  /// in epoch mode.
  std::optional<std::int64_t> steps_per_epoch{};
  /// VISSL: the steps behind the rolling time, which is off by default. core-pytorch-utils: the
  /// steps behind a mean, 20. MMF: the logs behind a median, 20.
  std::optional<std::int64_t> window{};
  /// core-pytorch-utils, MMF: the meters that add up to `total_loss`, in the order to print them.
  /// For MMF, without the split. By default their names tell.
  std::vector<std::string> losses{};
  /// VISSL: one rank's batch, for `Speed/img_per_sec_per_gpu`.
  std::optional<std::int64_t> batch_size{};
  bool json = false;                       ///< MMF: its JSON format, not the simple one.
  bool lightning = false;                  ///< MMF: the fields of its Lightning trainer.
  std::string experiment = "run";          ///< MMF: left out if empty.
  std::string monitor = "val/total_loss";  ///< MMF: the meter behind the `best_` fields.
  bool maximize = false;                   ///< MMF: whether the best value is the highest.
};

/// For `Options::preset`: `"vissl"`, or `Preset("mmf", {.json = true})`.
///
/// Number the steps as that logger does: from 0 for VISSL and core-pytorch-utils, where the last
/// one is `total_steps - 1`, and from 1 for MMF and Imaginaire.
struct Preset {
  // NOLINTBEGIN(google-explicit-constructor): a name stands for its preset.
  Preset(const char* logger) : name(logger) {}
  Preset(std::string logger, PresetOptions settings = {})
      : name(std::move(logger)), options(std::move(settings)) {}
  // NOLINTEND(google-explicit-constructor)

  std::string name;  ///< "vissl", "core-pytorch-utils", "mmf" or "imaginaire".
  PresetOptions options{};
};

}  // namespace rankmeter
