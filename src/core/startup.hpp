// The checks and choices of a logger's construction. All ranks come to the same result.
#pragma once

#include <functional>

#include "core/device_link.hpp"
#include "core/peers.hpp"

namespace rankmeter::detail {

/// Local. Throws for options that make no sense, and for a job whose ranks cannot be reached.
void check_options(const Options& options, const Communicator* communicator);

/// Collective. Throws unless the options that steer the exchange are the same on every rank.
void compare_options(Peers& peers, const Options& options, std::int64_t every);

/// Collective. Runs `action`; if it throws on any rank, every rank throws `std::runtime_error`.
void together(Peers& peers, const std::function<void()>& action);

/// Collective. Opens each rank's device, if it has one yet. Returns whether flushes go through
/// NCCL, which is then connected.
bool open_devices(Peers& peers, DeviceLink& link, const Options& options, Diagnostics& diagnostics);

}  // namespace rankmeter::detail
