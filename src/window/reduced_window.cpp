#include "window/reduced_window.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "base/text.hpp"
#include "meters/kinds.hpp"
#include "window/histograms.hpp"

namespace rankmeter {
namespace detail {
namespace {

std::int64_t whole(double count) { return static_cast<std::int64_t>(count); }

/// The inverse of `wire::rank_key`.
std::pair<int, double> rank_and_value(double key) {
  if (key < 0) return {-1, Reading::none};
  const auto packed = static_cast<std::uint64_t>(key);
  const auto ordered = static_cast<std::uint32_t>(packed >> wire::rank_bits);
  const std::uint32_t bits = (ordered >> 31U) != 0 ? ordered & 0x7FFFFFFFU : ~ordered;
  return {wire::max_ranks - 1 - static_cast<int>(packed % wire::max_ranks),
          std::bit_cast<float>(bits)};
}

}  // namespace

void add_reading(ReducedWindow& reduced, const std::string& name, Kind kind, wire::PackedRow row) {
  Reading reading{.kind = kind,
                  .count = whole(row.sums[wire::count]),
                  .weight = row.sums[wire::weight],
                  .nan_count = whole(row.sums[wire::nans]),
                  .inf_count = whole(row.sums[wire::infs])};
  if (reading.count > 0) {
    reading.min = -row.maxima[wire::negated_min];
    reading.max = row.maxima[wire::max];
    reading.value = value_over_ranks(kind, row);
    if (std::isnan(reading.value)) reduced.overflowed.push_back(name);
    std::tie(reading.max_rank, reading.max_rank_value) =
        rank_and_value(row.maxima[wire::highest_rank]);
    const auto [min_rank, negated] = rank_and_value(row.maxima[wire::lowest_rank]);
    reading.min_rank = min_rank;
    reading.min_rank_value = 0 - negated;
  }
  reduced.report.meters.emplace_hint(reduced.report.meters.end(), name, reading);
}

void add_timing(ReducedWindow& reduced, const NameKey& key, wire::PackedRow row, const Row& own) {
  if (row.sums[wire::ranks] < 2) return;
  TimerFigures& figures = reduced.timings.emplace_back();
  figures.meter = key.name;
  if (own.values.count > 0) figures.own_seconds = own_value(key.kind, own);
  figures.total_seconds = row.sums[wire::own_total];
  figures.ranks = static_cast<int>(row.sums[wire::ranks]);
}

void add_histogram(ReducedWindow& reduced, const NameKey& key, const Bins& bins) {
  if (bins.summary.count == 0) return;
  const Histogram& added =
      reduced.histograms.emplace_back(to_histogram(key, bins, reduced.report.time));
  if (std::isnan(added.sum + added.sum_squares)) reduced.overflowed.push_back(key.name);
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
    throw std::out_of_range(fmt::format("no rank wrote meter {} in the window that ends at step {}",
                                        detail::printable(name), step));
  }
  return found->second;
}

}  // namespace rankmeter
