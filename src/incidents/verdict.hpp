// Who is to blame for a stall.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "comm/hosts.hpp"
#include "incidents/position.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter::detail {

struct Verdict {
  Incident incident{};  ///< It lacks the time.
  std::string place{};  ///< The same for two stalls that have the same culprits at the same place.
};

/// Groups the ranks by where they are, and blames the few that differ. Some rank must be stuck.
/// Those of the job's `size` that gave no position are silent.
///
/// Ranks are grouped by step and innermost open timer; if all share those, by Python line; and then
/// by whether their GPU has work. C++ has no lines, so it needs timers. Silent ranks are always
/// named. Otherwise the smaller groups are, and among them those behind the largest. A tie goes to
/// the group that is furthest behind in the step's usual order of timers. If that does not decide
/// it, every group is listed and the incident has no ranks.
///
/// If some ranks are "still stepping", ranks do not wait for each other, and those that stand hang
/// by themselves. A rank that steps on is listed as silent if the primary itself is stuck.
Verdict judge(const std::map<int, Position>& positions, int size, double seconds,
              const Hosts& hosts);

/// "no step for 120 s: rank 5 (node12) is in …", for a rank that knows of no other.
std::string describe_alone(int rank, const Position& position, const Hosts& hosts);

}  // namespace rankmeter::detail
