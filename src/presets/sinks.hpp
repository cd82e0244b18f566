#pragma once

#include "rankmeter/options.hpp"
#include "sinks/open_sinks.hpp"

namespace rankmeter::detail::presets {

/// Has `open_sinks` open the console, TensorBoard and line files of `options.preset`, if it is set.
SinkSetup sink_setup(const Options& options);

}  // namespace rankmeter::detail::presets
