#include "window/alone.hpp"

#include <array>
#include <span>

#include "meters/kinds.hpp"
#include "window/histograms.hpp"

namespace rankmeter::detail {
namespace {

void add_packed(ReducedWindow& reduced, const NameKey& key, const Reduction& words) {
  if (!key.histogram) {
    return add_reading(reduced, key.name, key.kind, {words.sums.data(), words.maxima.data()});
  }
  std::span<const double> sums = words.sums;
  std::span<const double> maxima = words.maxima;
  Bins bins;
  unpack(sums, maxima, true, bins);
  add_histogram(reduced, key, bins);
}

}  // namespace

void add_own_values(ReducedWindow& reduced, const LocalValues& local, MeterTable& meters, int rank,
                    PackedValues others) {
  const bool merges = !others.empty();
  for (const auto& [slot, row] : local.rows()) {
    const MeterState& meter = meters.at(slot);
    add_nonfinite(reduced, meter.name, row.values.nan_count, row.values.inf_count,
                  local.first_bad_write(slot));
    if (merges) continue;
    std::array<double, wire::row_sums> sums{};
    std::array<double, wire::row_maxima> maxima{};
    wire::pack(row, own_value(meter.options.kind, row), rank, sums.data(), maxima.data());
    add_reading(reduced, meter.name, meter.options.kind, {sums.data(), maxima.data()});
  }
  for (const auto& [key, bins] : local.histograms()) {
    add_nonfinite(reduced, key.name, bins.summary.nan_count, bins.summary.inf_count,
                  local.first_bad_write(key));
    if (!merges) add_histogram(reduced, key, bins);
  }
  if (!merges) return;
  // This rank's come first, so where options differ between the ranks, its own hold.
  for (auto& [key, words] : pack_own_values(local, meters, rank)) {
    if (const auto theirs = others.extract(key)) combine(words, theirs.mapped());
    add_packed(reduced, key, words);
  }
  for (const auto& [key, words] : others) add_packed(reduced, key, words);
}

PackedValues pack_own_values(const LocalValues& local, MeterTable& meters, int rank) {
  PackedValues values;
  for (const auto& [slot, row] : local.rows()) {
    const MeterState& meter = meters.at(slot);
    const auto [kind, reduce] = std::pair(meter.options.kind, meter.options.reduce);
    local.pack(std::array{WireEntry{slot, kind}}, rank,
               values[{.name = meter.name, .reduce = reduce, .kind = kind}]);
  }
  for (const auto& [key, bins] : local.histograms()) pack(bins, true, values[key]);
  return values;
}

}  // namespace rankmeter::detail
