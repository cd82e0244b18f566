#pragma once

#include <map>
#include <optional>
#include <string>

#include "incidents/last_words.hpp"
#include "incidents/origins.hpp"
#include "model/sites.hpp"

namespace rankmeter::detail {

/// The one alert for all private meters that held a NaN or an Inf. Collective over `peers` if any
/// of them is an alarm.
///
/// Ranks share no order of writes. So it is the earliest by step and update, then by `precedence`,
/// then by the pipeline's stage and the module's place in that pass, and then on the lowest rank.
///
/// The rank is uncertain if the NaN was first seen in the gradients, or if another rank held it by
/// the same place, as after a collective of tensor parallelism. The alert stands before the others
/// of its step.
std::optional<Alert> find_model_origin(const std::map<std::string, NonFinite>& meters,
                                       const Sites& sites, LastWords& last_words, Peers& peers,
                                       const Job& job);

}  // namespace rankmeter::detail
