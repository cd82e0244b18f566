// The checks and choices of a logger's construction.
#pragma once

#include "runtime/runtime.hpp"

namespace rankmeter::detail {

/// Local. Throws for options that make no sense, and for a job whose ranks cannot be reached.
void check_options(const Options& options, const Communicator* communicator);

/// Collective. Compares the ranks' options, opens their devices, chooses the transport, and opens
/// the outlets. All ranks come to the same result, or all throw.
void start_together(Runtime& runtime, const Options& options);

}  // namespace rankmeter::detail
