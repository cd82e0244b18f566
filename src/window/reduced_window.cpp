#include "window/reduced_window.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/text.hpp"
#include "meters/kinds.hpp"
#include "window/histograms.hpp"
#include "window/missing_meter.hpp"
#include "window/model_meters.hpp"

namespace rankmeter {
namespace detail {

void add_reading(ReducedWindow& reduced, ReadingsWriter& readings, const std::string& name,
                 Kind kind, wire::PackedRow row) {
  const Reading reading = reading_of(name, kind, row);
  if (reading.count + reading.nan_count + reading.inf_count == 0) return;
  if (reading.count > 0 && std::isnan(reading.value)) reduced.overflowed.push_back(name);
  if (is_imprecise(reading)) reduced.imprecise.push_back(name);
  if (spans_last_step(kind, row)) reduced.spanning_last_step.insert(name);
  readings.add(name, reading);
}

void add_timing(ReducedWindow& reduced, const NameKey& key, wire::PackedRow row, const Row& own) {
  if (row.sums[wire::ranks] < 2) return;
  TimerFigures& figures = reduced.timings.emplace_back();
  figures.meter = key.name;
  if (own.values.count > 0) figures.own_seconds = words_of(key.kind, own, {}).own;
  figures.total_seconds = row.sums[wire::second];
  figures.ranks = static_cast<int>(row.sums[wire::ranks]);
}

void add_histograms(ReducedWindow& reduced, const std::map<NameKey, Bins>& all,
                    const std::map<NameKey, Bins>& own) {
  std::map<std::pair<std::string_view, std::int64_t>, const std::vector<double>*> chosen;
  for (const auto& [key, bins] : own) chosen.try_emplace({key.name, key.step}, &key.edges);
  for (const auto& [key, bins] : all) {
    if (*chosen.try_emplace({key.name, key.step}, &key.edges).first->second != key.edges) {
      reduced.mixed_edges.insert(key.name);
    } else if (bins.summary.count > 0) {
      const Histogram& added =
          reduced.histograms.emplace_back(to_histogram(key, bins, reduced.report.time));
      if (std::isnan(added.sum + added.sum_squares)) reduced.overflowed.push_back(key.name);
    }
  }
}

void add_nonfinite(ReducedWindow& reduced, const std::string& name, double nans, double infs,
                   std::optional<BadWrite> own_first) {
  if (nans + infs == 0) return;
  NonFinite& found = reduced.nonfinite[name];
  found.nans += nans;
  found.infs += infs;
  if (own_first && (!found.own_first || own_first->step < found.own_first->step)) {
    found.own_first = own_first;
  }
}

}  // namespace detail

const Reading& Report::operator[](std::string_view name) const {
  const auto found = meters.find(name);
  if (found == meters.end()) {
    throw detail::MissingMeter(
        fmt::format("no rank wrote meter {} in the window that ends at step {}",
                    detail::printable(name), step));
  }
  return found->second;
}

}  // namespace rankmeter
