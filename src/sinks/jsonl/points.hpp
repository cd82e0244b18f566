#pragma once

#include <span>

#include "delivery/stored_report.hpp"
#include "sinks/jsonl/json.hpp"

namespace rankmeter::detail {

/// Adds the key `points` to a meter's object: a column for each member of a reading, as
/// docs/reference/file-formats.md describes.
void add_points(JsonLine& line, std::span<const StepPoint> points);

}  // namespace rankmeter::detail
