#include "core/exchange.hpp"

#include <fmt/format.h>

#include "core/launcher.hpp"
#include "core/text.hpp"

namespace rankmeter::detail {
namespace {

std::size_t rows_in(const Reduction& result) {
  return (result.sums.size() - wire::header_sums) / wire::row_sums;
}

PackedRow row_of(const Reduction& result, std::size_t row) {
  return {&result.sums[wire::header_sums + row * wire::row_sums],
          &result.maxima[wire::header_maxima + row * wire::row_maxima]};
}

void search_histogram(AlertSearch& search, const Key& key, const Bins& total, const Share& share) {
  const auto own = share.histograms().find(key);
  const bool bad_here = own != share.histograms().end() &&
                        own->second.summary.nan_count + own->second.summary.inf_count > 0;
  search.add(key.name, total.summary.nan_count, total.summary.inf_count,
             bad_here ? std::optional(key.step) : std::nullopt);
}

}  // namespace

Exchange::Exchange(Parts parts)
    : parts_(parts),
      job_{parts.peers.rank(), parts.peers.size(), {{parts.peers.rank(), host_name()}}} {}

void Exchange::meet() {
  int rank = 0;
  for (std::string& host : parts_.peers.gather(host_name())) job_.hosts[rank++] = std::move(host);
  met_ = true;
}

Outcome Exchange::run(Window& window) {
  role_ = window.role;
  const Share share(window, parts_.device_patience, parts_.diagnostics);
  if (window.number && job_.size > 1 && connected_) {
    try {
      return run_together(window, share);
    } catch (const std::exception& error) {
      if (parts_.on_demand && role_ != Role::training && share.rows().empty()) {
        connected_ = false;  // All was flushed, so nothing is lost.
      } else {
        give_up(fmt::format("at step {}, {}", window.step, error.what()));
      }
    }
  }
  return run_alone(window, share);
}

void Exchange::barrier() {
  if (!met_ || !connected_) return;
  try {
    parts_.peers.barrier();
  } catch (const TransportError& error) {
    give_up(error.what());
  }
}

void Exchange::part() noexcept {
  try {
    if (met_ && connected_) parts_.peers.barrier();
  } catch (const TransportError&) {  // NOLINT(bugprone-empty-catch)
  }
  if (uses_nccl_) parts_.device.get()->abort_nccl();
  parts_.peers.release();
}

Outcome Exchange::run_together(Window& window, const Share& share) {
  if (!met_) meet();
  Reduction rows = reduce_rows(window, share);
  const Header header(rows);
  heed(header);
  std::map<Key, Bins> histograms;
  if (header.has_extras) histograms = reduce_extras(share, rows);
  parts_.names.end_window(*window.number);

  Outcome outcome{
      .report = {.step = header.step,
                 .time = window.time,
                 .partial = header.values_lost || header.lowest_step != header.highest_step},
      .all_closed = header.all_closed};
  const bool primary = job_.rank == 0;
  AlertSearch search;
  std::optional<Layout> layout;  // Needed only to find this rank's part in a NaN.
  for (const auto& [key, index] : parts_.names.rows()) {
    if (index >= rows_in(rows)) continue;
    const PackedRow row = row_of(rows, index);
    const double nans = row.sums[wire::nans];
    const double infs = row.sums[wire::infs];
    if (nans + infs > 0) {
      if (!layout) layout = parts_.names.layout();
      search.add(key.name, nans, infs, share.first_bad_step(layout->entries[index].slot));
    } else if (row.sums[wire::count] == 0) {
      continue;
    }
    if (!parts_.names.shadowed(index) && (key.reduce || primary)) {
      add_reading(outcome, key.name, key.kind, row);
    }
  }
  for (const auto& [key, bins] : histograms) {
    search_histogram(search, key, bins, share);
    if (primary) add_histogram(outcome, key, bins);
  }
  outcome.report.alerts = search.finish(parts_.peers, job_);
  return outcome;
}

Reduction Exchange::reduce_rows(Window& window, const Share& share) {
  if (uses_nccl_) {
    if (window.device_lost || !window.device.reduced)
      throw TransportError("this rank's GPU failed");
    return await(*window.device.reduced, parts_.peer_patience, nccl_and_peers);
  }
  const Layout layout = parts_.names.layout();
  const HeaderShare header = header_share(window, job_.rank, layout.complete);
  Reduction operands{{header.sums.begin(), header.sums.end()},
                     {header.maxima.begin(), header.maxima.end()}};
  share.pack(layout.entries, job_.rank, operands);
  return parts_.peers.all_reduce(std::move(operands));
}

// Agrees on new names, and then reduces on the host whatever had no row: so a new meter's first
// window is neither lost nor late. The meters' rows are appended to `rows`.
std::map<Key, Bins> Exchange::reduce_extras(const Share& share, Reduction& rows) {
  std::vector<Key> mine = parts_.names.unagreed();
  for (const auto& [key, bins] : share.histograms()) mine.push_back(key);
  std::map<Key, Bins> histograms = share.histograms();
  for (const Key& key : agree(parts_.peers, std::move(mine))) {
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

  const Layout layout = parts_.names.layout();
  const auto entries = std::span(layout.entries).subspan(rows_in(rows));
  Reduction extras;
  share.pack(entries, job_.rank, extras);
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
  return histograms;
}

Outcome Exchange::run_alone(const Window& window, const Share& share) {
  Outcome outcome{.report = {.step = window.step,
                             .time = window.time,
                             .partial = lacks_values(window) || (window.number && !connected_)},
                  .all_closed = window.role != Role::training};
  AlertSearch search;
  for (const auto& [slot, row] : share.rows()) {
    const MeterState& meter = parts_.meters.at(slot);
    std::array<double, wire::row_sums> sums{};
    std::array<double, wire::row_maxima> maxima{};
    wire::pack(row, meter.options.kind, job_.rank, sums.data(), maxima.data());
    add_reading(outcome, meter.name, meter.options.kind, {sums.data(), maxima.data()});
    search.add(meter.name, row.values.nan_count, row.values.inf_count, share.first_bad_step(slot));
    outcome.report.partial |= meter.options.reduce && job_.size > 1;
  }
  for (const auto& [key, bins] : share.histograms()) {
    search_histogram(search, key, bins, share);
    add_histogram(outcome, key, bins);
  }
  Peers nobody(nullptr, parts_.peer_patience);
  outcome.report.alerts = search.finish(nobody, job_);
  return outcome;
}

void Exchange::heed(const Header& header) {
  if (header.lowest_step != header.highest_step && job_.rank == 0) {
    parts_.diagnostics.warn_once(
        "steps differ",
        fmt::format("the ranks flushed at different steps, from {} to {}, so such reports are "
                    "marked partial. Every rank must call step and flush alike; the usual cause is "
                    "`if rank == 0: flush`",
                    header.lowest_step, header.highest_step));
  }
  if (header.leaving_rank && !header.all_closed && !leaving_rank_) {
    // That rank answers for `grace` at most, so nobody need wait a whole timeout for it.
    leaving_rank_ = header.leaving_rank;
    parts_.peer_patience.end_at(after(grace + Seconds(1)));
  }
}

void Exchange::give_up(std::string_view reason) {
  connected_ = false;
  if (uses_nccl_) parts_.device.get()->abort_nccl();
  std::string cause =
      "Most likely a rank has died or is stuck, or not every rank calls step, flush and close "
      "alike "
      "(as with `if rank == 0: flush`)";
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
