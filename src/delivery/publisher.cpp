#include "delivery/publisher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/text.hpp"

namespace rankmeter::detail {
namespace {

void print_alerts(const std::vector<Alert>& alerts, const Diagnostics& diagnostics) {
  constexpr std::size_t shown = 3;
  for (const Alert& alert : std::span(alerts).first(std::min(shown, alerts.size()))) {
    diagnostics.warn(alert.message());
  }
  if (alerts.size() > shown) {
    diagnostics.warn(fmt::format("{} more meters contained a nan or inf", alerts.size() - shown));
  }
}

}  // namespace

std::shared_ptr<const Report> publish(ReducedWindow reduced, bool is_primary, SinkGroup& sinks,
                                      Diagnostics& diagnostics) {
  auto report = std::make_shared<const Report>(std::move(reduced.report));
  // What `close` flushes is most often nothing.
  const bool worth_telling = !reduced.all_closed || !report->meters.empty();
  if (report->partial && worth_telling) ++diagnostics.partial_reports;
  diagnostics.overflows += static_cast<std::int64_t>(reduced.overflowed.size());
  if (!is_primary) {
    if (reduced.alone) print_alerts(report->alerts, diagnostics);
    return report;
  }

  for (const std::string& name : reduced.overflowed) {
    diagnostics.warn_once("overflow " + name,
                          fmt::format("the sums of {} overflowed float64 at step {}, and are left "
                                      "out; scale its values or weights down",
                                      printable(name), report->step));
  }
  if (!reduced.untold_alerts.empty()) sinks.send(std::move(reduced.untold_alerts));
  if (worth_telling) sinks.send(report);
  for (Histogram& histogram : reduced.histograms) sinks.send(std::move(histogram));
  for (SlowRank& slow : reduced.slow_ranks) sinks.send(std::move(slow));
  for (Incident& incident : reduced.incidents) sinks.send(std::move(incident));
  return report;
}

}  // namespace rankmeter::detail
