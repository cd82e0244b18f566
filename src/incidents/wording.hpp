// The parts that all incidents' messages share.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "comm/hosts.hpp"
#include "outages/reunion.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter::detail {

inline constexpr std::size_t max_culprits = 16;

/// "rank 5 (node12)", or "ranks 4, 5 (node12) and 9 (node13)". Past 16 it only counts them.
std::string name_ranks(std::span<const int> ranks, const Hosts& hosts);
/// "; note: …", or nothing if there is none.
std::string note_suffix(std::string_view note);

/// An incident with those ranks, which are ascending, as its culprits. It lacks the time.
Incident blame(std::string kind, std::int64_t step, std::span<const int> ranks, const Hosts& hosts);

Incident to_incident(const OutageNews& news, const Hosts& hosts);
Incident to_incident(const SlowRank& slow);
/// Of a window that has not ended.
Incident to_incident(const Alert& so_far);

}  // namespace rankmeter::detail
