// Where a NaN or an Inf began.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "comm/hosts.hpp"
#include "incidents/trail.hpp"
#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// The ranks of a job, as one of them sees it.
struct Job {
  int rank;
  int size;
  const Hosts& hosts;
  const Trail& trail;
};

/// One alert for each name, with its first bad step and the lowest rank that was bad then.
/// Collective over `peers`, unless there is no name.
///
/// A cause comes before its effects: they are in the order of their steps, and one rank's are then
/// in the order of its writes. Among ranks, the one whose NaN had spread least in that step comes
/// first.
std::vector<Alert> find_origins(const std::map<std::string, NonFinite>& names, Peers& peers,
                                const Job& job);

}  // namespace rankmeter::detail
