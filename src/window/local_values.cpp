#include "window/local_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>

#include "meters/kinds.hpp"
#include "window/histograms.hpp"

namespace rankmeter::detail {
namespace {

constexpr Row empty_row;

std::vector<SlotRow> merged(const std::vector<SlotRow>& host, const std::vector<SlotRow>& device,
                            MeterTable& meters) {
  std::vector<SlotRow> rows;
  rows.reserve(host.size() + device.size());
  auto next = device.begin();
  for (const SlotRow& own : host) {
    while (next != device.end() && next->slot < own.slot) rows.push_back(*next++);
    rows.push_back(own);
    if (next == device.end() || next->slot != own.slot) continue;
    merge(rows.back().row, next++->row, traits_of(meters.at(own.slot).options.kind).keeps);
  }
  rows.insert(rows.end(), next, device.end());
  return rows;
}

}  // namespace

LocalValues::LocalValues(Window& window, MeterTable& meters, const WaitLimit& limit,
                         Diagnostics& diagnostics)
    : window_(window) {
  try {
    collect_device(meters, limit);
  } catch (const std::exception& error) {
    window.device_lost = true;
    diagnostics.warn_once("device", fmt::format("the GPU's values up to step {} were lost: {}",
                                                window.step, error.what()));
  }
  if (window.device_lost) ++diagnostics.device_errors;
  points_ = OwnPoints(window.tracked, meters, window.sender);

  for (const WaitingHistogram& histogram : window.histograms) {
    if (histogram.on_host) {
      const auto [place, is_new] = histograms_.try_emplace(histogram.key, *histogram.on_host);
      if (!is_new) merge(place->second, *histogram.on_host);
      if (const Summary& values = histogram.on_host->summary;
          values.nan_count + values.inf_count > 0) {
        bad_histograms_.emplace(histogram.key, BadWrite{histogram.key.step, histogram.stamp});
      }
    } else {
      ++diagnostics.dropped;
    }
  }
  assert(std::ranges::is_sorted(rows(), {}, &SlotRow::slot));
  slots_.reserve(rows().size());
  for (const SlotRow& own : rows()) slots_.push_back(own.slot);
}

void LocalValues::collect_device(MeterTable& meters, const WaitLimit& limit) {
  if (window_.device.rows) {
    window_.rows = merged(window_.rows, await(*window_.device.rows, limit), meters);
  }
  window_.tracked.await_device(limit, meters);
  for (WaitingHistogram& histogram : window_.histograms) {
    if (!histogram.on_device) continue;
    histogram.on_host = std::make_unique<Bins>(await(*histogram.on_device, limit));
    histogram.on_device.reset();
  }
}

const Row& LocalValues::row(Slot slot) const {
  const auto found = std::ranges::lower_bound(slots_, slot);
  if (found == slots_.end() || *found != slot) return empty_row;
  return rows()[static_cast<std::size_t>(found - slots_.begin())].row;
}

std::optional<BadWrite> LocalValues::first_bad_write(Slot slot) const {
  const Stamp stamp = first_bad_stamp(row(slot));
  if (stamp.tick == infinity) return std::nullopt;
  return BadWrite{window_.ticks.step_at(stamp.tick), stamp};
}

std::optional<BadWrite> LocalValues::first_bad_write(const NameKey& histogram) const {
  const auto found = bad_histograms_.find(histogram);
  return found != bad_histograms_.end() ? std::optional(found->second) : std::nullopt;
}

std::int64_t LocalValues::count() const {
  auto total = static_cast<double>(histograms_.size());
  for (const auto& [slot, row] : rows()) {
    total += row.values.count + row.values.nan_count + row.values.inf_count;
  }
  return static_cast<std::int64_t>(total);
}

std::size_t LocalValues::pack(const Roster& names, Reduction& into) const {
  std::size_t sums = into.sums.size();
  std::size_t maxima = into.maxima.size();
  into.sums.resize(sums + names.size() * wire::row_sums);
  into.maxima.resize(maxima + names.size() * wire::row_maxima);
  std::size_t packed = 0;
  for (const KnownName* name : names) {
    const Row& own = row(name->slot);
    packed += &own != &empty_row ? 1 : 0;
    pack_row(name->key->kind, own, sender(), &into.sums[sums], &into.maxima[maxima]);
    sums += wire::row_sums;
    maxima += wire::row_maxima;
  }
  return packed;
}

}  // namespace rankmeter::detail
