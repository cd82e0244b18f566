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

std::shared_ptr<const Report> Publisher::publish(ReducedWindow reduced) {
  Diagnostics& diagnostics = parts_.diagnostics;
  auto report = parts_.recycled.share(std::move(reduced.report));
  // What `close` flushes is most often nothing.
  const bool worth_telling = !reduced.all_closed || !report->meters.empty();
  if (report->partial && worth_telling) ++diagnostics.partial_reports;
  diagnostics.overflows += static_cast<std::int64_t>(reduced.overflowed.size());
  if (parts_.rank != 0) {
    if (reduced.alone) print_alerts(report->alerts, diagnostics);
    return report;
  }

  warn_of_digits(reduced, report->step);
  SinkGroup& sinks = parts_.sinks;
  if (!reduced.untold_alerts.empty()) sinks.send(std::move(reduced.untold_alerts));
  if (worth_telling) store(report, reduced);
  for (Histogram& histogram : reduced.histograms) sinks.send(std::move(histogram));
  for (SlowRank& slow : reduced.slow_ranks) sinks.send(std::move(slow));
  for (Incident& incident : reduced.incidents) sinks.send(std::move(incident));
  return report;
}

void Publisher::warn_of_digits(const ReducedWindow& reduced, std::int64_t step) const {
  for (const std::string& name : reduced.overflowed) {
    parts_.diagnostics.warn_once(
        "overflow " + name,
        fmt::format("the sums of {} overflowed float64 at step {}, and are left "
                    "out; scale its values or weights down",
                    printable(name), step));
  }
  for (const std::string& name : reduced.imprecise) {
    parts_.diagnostics.warn_once(
        "imprecise " + name,
        fmt::format("the standard deviation of {} is below a millionth of its mean at step {}, so "
                    "float64 keeps few of its digits; subtract a constant before you write, "
                    "the same on every rank and in every step",
                    printable(name), step));
  }
}

void Publisher::store(const std::shared_ptr<const Report>& report, ReducedWindow& reduced) {
  StepPoints points = std::move(reduced.points);
  const auto stored = std::make_shared<StoredReport>(
      joins_ ? joiner_.join(report, std::move(points), std::move(reduced.spanning_last_step))
             : StoredReport{.own = report, .joined = report, .points = std::move(points)});
  stored->ranks = parts_.ranks;
  stored->has_vectors = reduced.has_vectors;
  stored->has_layers = has_layers_ = has_layers_ || reduced.has_layers;
  parts_.sinks.send(stored);
  parts_.derivations.derive_from(stored->joined, parts_.schedule.interrupts(report->step));
}

}  // namespace rankmeter::detail
