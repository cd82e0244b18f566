// One alert for each NaN, whether its window ended or only an incident tells of it.
//
// docs/reference/reading.md states the rule for users. It goes by steps and not by the order of
// lines, since a late rank's news may come at any time.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "reading/history.hpp"

namespace rankmeter::detail::reading {

/// The lines that make an alert.
struct JoinedAlert {
  AlertLine first;                         ///< It gives the step, the rank, the host and the note.
  std::vector<AlertLine> incidents = {};   ///< If `first` is one: all of its meter in its window.
  std::optional<AlertLine> replaced = {};  ///< The window's line, if `first` came before its step.
};

/// Those of alerts.jsonl in its order, and then those of incidents in theirs.
void for_each_alert(const History& history, const std::function<void(const JoinedAlert&)>& visit);

/// A meter's alerts. Those that name an origin in a watched model are summed up apart.
struct AlertSummary {
  JoinedAlert earliest;
  std::int64_t count = 0;
  std::int64_t last_step = no_integer;
  bool any_incident = false;  ///< Whether alerts.jsonl lacks one.
};

/// Earliest first.
std::vector<AlertSummary> sum_up_alerts(const History& history);

}  // namespace rankmeter::detail::reading
