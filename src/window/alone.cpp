#include "window/alone.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "meters/kinds.hpp"
#include "window/histograms.hpp"

namespace rankmeter::detail {
namespace {

void add_meter(ReducedWindow& reduced, ReadingsWriter& readings, const NameKey& key,
               const Reduction& words, const LocalValues& local) {
  const wire::PackedRow row{words.sums.data(), words.maxima.data()};
  if (key.point) return local.points().add(key, row, reduced);
  add_reading(reduced, readings, key.name, key.kind, row);
  if (key.each_step) reduced.points.try_emplace(key.name);
}

void add_merged(ReducedWindow& reduced, ReadingsWriter& readings, const LocalValues& local,
                MeterTable& meters, PackedValues others) {
  std::map<NameKey, Bins> histograms;
  for (const auto& [key, words] : pack_own_values(local, meters)) combine(others[key], words);
  for (const auto& [key, words] : others) {
    if (key.histogram) {
      std::span<const double> sums = words.sums;
      std::span<const double> maxima = words.maxima;
      unpack(sums, maxima, true, histograms[key] = empty_bins(key.edges.size()));
    } else if (const MeterState* own = meters.find(key.name);
               own == nullptr || own->options == options_of(key)) {
      add_meter(reduced, readings, key, words, local);  // Where options differ, this rank's hold.
    }
  }
  add_histograms(reduced, histograms, local.histograms());
}

}  // namespace

std::span<const std::size_t> NameOrder::of(const std::vector<SlotRow>& rows, MeterTable& meters) {
  if (std::ranges::equal(slots_, rows, {}, {}, &SlotRow::slot)) return order_;
  order_.resize(rows.size());
  slots_.resize(rows.size());
  std::ranges::transform(rows, slots_.begin(), &SlotRow::slot);
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::sort(order_, {},
                    [&](std::size_t i) -> const std::string& { return meters.at(slots_[i]).name; });
  return order_;
}

void add_own_values(ReducedWindow& reduced, ReadingsWriter& readings, const LocalValues& local,
                    MeterTable& meters, NameOrder& order, PackedValues others) {
  const bool merges = !others.empty();
  PackedValues points;
  for (const std::size_t index : order.of(local.rows(), meters)) {
    const auto& [slot, row] = local.rows()[index];
    const MeterState& meter = meters.at(slot);
    if (has_nonfinite(row.values)) {
      add_nonfinite(reduced, meter.name, row.values.nan_count, row.values.inf_count,
                    local.first_bad_write(slot));
    }
    if (merges) continue;
    std::array<double, wire::row_sums> sums{};
    std::array<double, wire::row_maxima> maxima{};
    pack_row(meter.options.kind, row, local.sender(), sums.data(), maxima.data());
    add_reading(reduced, readings, meter.name, meter.options.kind, {sums.data(), maxima.data()});
    if (meter.track == no_track) continue;
    reduced.points.try_emplace(meter.name);
    local.points().pack(key_of(meter), slot, points);
  }
  for (const auto& [key, words] : points) add_meter(reduced, readings, key, words, local);
  for (const auto& [key, bins] : local.histograms()) {
    add_nonfinite(reduced, key.name, bins.summary.nan_count, bins.summary.inf_count,
                  local.first_bad_write(key));
  }
  if (merges) return add_merged(reduced, readings, local, meters, std::move(others));
  add_histograms(reduced, local.histograms(), local.histograms());
}

PackedValues pack_own_values(const LocalValues& local, MeterTable& meters) {
  PackedValues values;
  for (const auto& [slot, row] : local.rows()) {
    const NameKey key = key_of(meters.at(slot));
    Reduction& words = values[key];
    words = {std::vector<double>(wire::row_sums), std::vector<double>(wire::row_maxima)};
    pack_row(key.kind, row, local.sender(), words.sums.data(), words.maxima.data());
    local.points().pack(key, slot, values);
  }
  for (const auto& [key, bins] : local.histograms()) pack(bins, true, values[key]);
  return values;
}

}  // namespace rankmeter::detail
