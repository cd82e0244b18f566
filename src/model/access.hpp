// How src/torch and the Python package reach a logger for a model's sake. src/runtime defines
// these. It includes no header of fmt, since torch ships its own.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "model/model_watch.hpp"
#include "rankmeter/logger.hpp"

namespace rankmeter::detail {

/// It may outlive the logger. `scaled` is as in `ModelWatch`.
std::unique_ptr<ModelWatch> watch_model(Logger& logger, std::string name, bool scaled);

/// Stores Σx² of all the tensors' elements in `out`, which is one float64 where they are. Local; it
/// works on their stream and does not wait. It returns false, and may not have stored anything, if
/// the logger has left or cannot use that device.
bool sum_of_squares(Logger& logger, std::span<const View> tensors, const View& out);

}  // namespace rankmeter::detail
