// Which part of a watched model made a NaN, as far as one rank can tell.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "model/sites.hpp"
#include "window/reduced_window.hpp"

namespace rankmeter::detail {

struct Culprit {
  Alert alert;          ///< Its step, module and phase, and the first meter that went bad.
  std::string alarm{};  ///< The private meter that saw it first, and that write.
  Stamp stamp{};
  int update = 0;  ///< See `Sites::updates_before`.
  int place = 0;   ///< These two are as in `Site`.
  std::uint32_t stage = 0;
};

/// From one window's private meters that held a NaN or an Inf. Nothing if this rank had no alarm.
///
/// - The model's own `forward` is blamed as "", or by the watch's name. If the program calls the
///   model's parts itself, "input" means that one of them was given the NaN.
/// - In a first layer, "backward" means that a parameter's gradient was the first bad one.
/// - If a module's first output holds -inf, and a module that takes it as its first input turns it
///   into a NaN, the former is blamed.
/// - A module that has coped with a NaN in its input, as with missing labels, is taken to get one
///   in each later step of that window, and is not blamed there.
std::optional<Culprit> find_culprit(const std::map<std::string, NonFinite>& meters,
                                    const Sites& sites);

/// Whether it is the one alert of the watched models.
inline bool is_origin(const Alert& alert) { return !alert.phase.empty(); }
/// Whether the NaN came from outside the model, as it does to a later stage of a pipeline.
bool was_given(const Alert& origin);
/// Grows from the forward pass to the weights.
int pass_of(const Alert& origin);
/// Its pass, and then whether it `was_given`. In one step, a cause has a lower one than its
/// effects.
int precedence(const Alert& origin);

}  // namespace rankmeter::detail
