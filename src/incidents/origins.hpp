// Where a NaN or an Inf began.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "comm/peers.hpp"
#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// One alert for each name, with its first bad step and the lowest rank that was bad then. Earliest
/// first. Collective over `peers`, unless there is no name.
std::vector<Alert> find_origins(const std::map<std::string, NonFinite>& names, Peers& peers,
                                const Job& job);

/// By step, so that a cause stands before its effects, and then by name.
void sort_earliest_first(std::vector<Alert>& alerts);

}  // namespace rankmeter::detail
