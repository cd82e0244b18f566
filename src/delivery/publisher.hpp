// Tells each window's result to whoever should hear it.
#pragma once

#include <memory>

#include "base/diagnostics.hpp"
#include "delivery/sink_group.hpp"
#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// Counts what `Health` counts, and returns the report. On the primary it sends all to the sinks.
/// Another rank prints the alerts that the primary has not seen. It does not wait.
std::shared_ptr<const Report> publish(ReducedWindow reduced, bool is_primary, SinkGroup& sinks,
                                      Diagnostics& diagnostics);

}  // namespace rankmeter::detail
