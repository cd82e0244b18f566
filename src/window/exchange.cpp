#include "window/exchange.hpp"

#include <fmt/format.h>

#include <cassert>

#include "base/process.hpp"
#include "base/text.hpp"
#include "comm/agreement.hpp"
#include "meters/kinds.hpp"
#include "window/histograms.hpp"

namespace rankmeter::detail {
namespace {

std::size_t rows_in(const Reduction& result) {
  return (result.sums.size() - wire::header_sums) / wire::row_sums;
}

wire::PackedRow row_of(const Reduction& result, std::size_t row) {
  return {&result.sums[wire::header_sums + row * wire::row_sums],
          &result.maxima[wire::header_maxima + row * wire::row_maxima]};
}

void add_nonfinite_of(ReducedWindow& reduced, const NameKey& key, const Bins& total,
                      const LocalValues& local) {
  const auto own = local.histograms().find(key);
  const bool bad_here = own != local.histograms().end() &&
                        own->second.summary.nan_count + own->second.summary.inf_count > 0;
  add_nonfinite(reduced, key.name, total.summary.nan_count, total.summary.inf_count,
                bad_here ? std::optional(key.step) : std::nullopt);
}

}  // namespace

Exchange::Exchange(Parts parts)
    : parts_(std::move(parts)),
      reducer_(host_reducer(reducer_parts())),
      job_{parts_.peers.rank(), parts_.peers.size(), {{parts_.peers.rank(), host_name()}}} {}

Reducer::Parts Exchange::reducer_parts() const {
  return {parts_.peers,      parts_.names,        parts_.device,
          parts_.peer_limit, parts_.device_limit, parts_.diagnostics};
}

void Exchange::start_together() {
  meet();
  started_together_ = true;
}

void Exchange::meet() {
  int rank = 0;
  for (std::string& host : parts_.peers.gather(host_name())) job_.hosts[rank++] = std::move(host);
  met_ = true;
}

ReducedWindow Exchange::run(Window& window) {
  role_ = window.role;
  const LocalValues local(window, parts_.device_limit, parts_.diagnostics);
  if (window.number && job_.size > 1 && connected_) {
    try {
      return run_together(window, local);
    } catch (const std::exception& error) {
      if (!started_together_ && role_ != Role::training && local.rows().empty()) {
        connected_ = false;  // All was flushed, so nothing is lost.
      } else {
        give_up(fmt::format("at step {}, {}", window.step, error.what()));
      }
    }
  }
  return run_alone(window, local);
}

void Exchange::barrier() {
  if (!met_ || !connected_) return;
  try {
    parts_.peers.barrier();
  } catch (const TransportError& error) {
    give_up(error.what());
  }
}

void Exchange::disconnect() noexcept {
  try {
    if (met_ && connected_) parts_.peers.barrier();
  } catch (const TransportError&) {  // NOLINT(bugprone-empty-catch)
  }
  reducer_->disconnect();
  parts_.peers.release();
}

ReducedWindow Exchange::run_together(Window& window, const LocalValues& local) {
  if (!met_) meet();
  Reduction rows = reducer_->reduce(window, local);
  assert(rows_in(rows) <= parts_.names.rows().size());
  const Header header(rows);
  check_header(header);
  std::map<NameKey, Bins> histograms;
  if (header.has_extras) histograms = reduce_extras(local, rows);
  reducer_->end_window(*window.number);

  ReducedWindow reduced{
      .report = {.step = header.step,
                 .time = window.time,
                 .partial = header.values_lost || header.lowest_step != header.highest_step},
      .all_closed = header.all_closed};
  const bool primary = job_.rank == 0;
  std::optional<WireRows> own;  // Needed only to find this rank's part in a NaN.
  for (const auto& [key, index] : parts_.names.rows()) {
    if (index >= rows_in(rows)) continue;
    const wire::PackedRow row = row_of(rows, index);
    const double nans = row.sums[wire::nans];
    const double infs = row.sums[wire::infs];
    if (nans + infs > 0) {
      if (!own) own = parts_.names.all_rows();
      add_nonfinite(reduced, key.name, nans, infs, local.first_bad_step(own->entries[index].slot));
    } else if (row.sums[wire::count] == 0) {
      continue;
    }
    if (!parts_.names.shadowed(index) && (key.reduce || primary)) {
      add_reading(reduced, key.name, key.kind, row);
    }
  }
  for (const auto& [key, bins] : histograms) {
    add_nonfinite_of(reduced, key, bins, local);
    if (primary) add_histogram(reduced, key, bins);
  }
  parts_.examine(reduced, parts_.peers, job_);
  return reduced;
}

// Agrees on new names, and then reduces on the host whatever had no row: so a new meter's first
// window is neither lost nor late. The meters' rows are appended to `rows`.
std::map<NameKey, Bins> Exchange::reduce_extras(const LocalValues& local, Reduction& rows) {
  std::vector<NameKey> mine = parts_.names.unagreed();
  for (const auto& [key, bins] : local.histograms()) mine.push_back(key);
  std::map<NameKey, Bins> histograms = local.histograms();
  for (const NameKey& key : agree(parts_.peers, std::move(mine))) {
    if (key.histogram) {
      histograms.try_emplace(key);
    } else if (!parts_.names.append(key)) {
      ++parts_.diagnostics.conflicts;
      if (job_.rank != 0) continue;
      parts_.diagnostics.warn(fmt::format(
          "meter {} has different options on different ranks; the values of those that have {} are "
          "left out. Make it with the same options on every rank",
          printable(key.name), describe({key.kind, key.reduce})));
    }
  }

  const WireRows own = parts_.names.all_rows();
  const auto entries = std::span(own.entries).subspan(rows_in(rows));
  Reduction extras;
  local.pack(entries, job_.rank, extras);
  for (const auto& [key, bins] : histograms) pack(bins, key.reduce, extras);
  if (extras.sums.empty()) return histograms;
  extras = parts_.peers.all_reduce(std::move(extras));

  const auto move_rows = [](std::span<const double> from, std::size_t words, auto& to) {
    to.insert(to.end(), from.data(), from.data() + words);
    return from.subspan(words);
  };
  auto sums = move_rows(extras.sums, entries.size() * wire::row_sums, rows.sums);
  auto maxima = move_rows(extras.maxima, entries.size() * wire::row_maxima, rows.maxima);
  for (auto& [key, bins] : histograms) unpack(sums, maxima, key.reduce, bins);
  assert(sums.empty() && maxima.empty());
  return histograms;
}

ReducedWindow Exchange::run_alone(const Window& window, const LocalValues& local) {
  ReducedWindow reduced{
      .report = {.step = window.step,
                 .time = window.time,
                 .partial = lacks_values(window) || (window.number && !connected_)},
      .all_closed = window.role != Role::training,
      .alone = !connected_};
  for (const auto& [slot, row] : local.rows()) {
    const MeterState& meter = parts_.meters.at(slot);
    std::array<double, wire::row_sums> sums{};
    std::array<double, wire::row_maxima> maxima{};
    wire::pack(row, own_value(meter.options.kind, row), job_.rank, sums.data(), maxima.data());
    add_reading(reduced, meter.name, meter.options.kind, {sums.data(), maxima.data()});
    add_nonfinite(reduced, meter.name, row.values.nan_count, row.values.inf_count,
                  local.first_bad_step(slot));
    reduced.report.partial |= meter.options.reduce && job_.size > 1;
  }
  for (const auto& [key, bins] : local.histograms()) {
    add_nonfinite_of(reduced, key, bins, local);
    add_histogram(reduced, key, bins);
  }
  Peers nobody(nullptr, parts_.peer_limit);
  parts_.examine(reduced, nobody, job_);
  return reduced;
}

void Exchange::check_header(const Header& header) {
  if (header.lowest_step != header.highest_step && job_.rank == 0) {
    parts_.diagnostics.warn_once(
        "steps differ",
        fmt::format("the ranks flushed at different steps, from {} to {}, so such reports are "
                    "marked partial. Every rank must call step and flush alike; the usual cause is "
                    "`if rank == 0: flush`",
                    header.lowest_step, header.highest_step));
  }
  if (header.leaving_rank && !header.all_closed && !leaving_rank_) {
    // That rank answers for `exit_grace` at most, so nobody need wait a whole timeout for it.
    leaving_rank_ = header.leaving_rank;
    parts_.peer_limit.end_in(exit_grace + Seconds(1));
  }
}

void Exchange::give_up(std::string_view reason) {
  connected_ = false;
  reducer_->disconnect();
  std::string cause =
      "Most likely a rank has died or is stuck, or not every rank calls step, flush and close "
      "alike (as with `if rank == 0: flush`)";
  if (role_ == Role::leaving) {
    cause = "This rank is leaving without a call to close, by an exception or at exit";
  } else if (leaving_rank_) {
    cause = fmt::format("Rank {} ({}) left without a call to close, by an exception or at exit",
                        *leaving_rank_, job_.hosts[*leaving_rank_]);
  }
  parts_.diagnostics.warn(fmt::format(
      "lost contact with the other ranks: {}. {}. {}", reason, cause,
      job_.rank == 0
          ? "From now on the log holds this rank's values alone, marked partial"
          : "From now on this rank's values are not logged, and it prints its own alerts"));
}

}  // namespace rankmeter::detail
