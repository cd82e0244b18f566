#include "window/exchange.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <iterator>
#include <thread>
#include <utility>

#include "base/text.hpp"
#include "comm/agreement.hpp"
#include "meters/kinds.hpp"
#include "model/names.hpp"
#include "window/histograms.hpp"
#include "window/model_meters.hpp"

namespace rankmeter::detail {
namespace {

/// What the primary gives values that are on their way to it by mail.
constexpr Seconds time_for_mail{1.5};

wire::PackedRow row_of(const Reduction& result, std::size_t row, bool after_header) {
  return {&result.sums[(after_header ? wire::header_sums : 0) + row * wire::row_sums],
          &result.maxima[(after_header ? wire::header_maxima : 0) + row * wire::row_maxima]};
}

}  // namespace

Exchange::Exchange(const Parts& parts)
    : parts_(parts),
      reducer_(host_reducer(reducer_parts())),
      contact_({parts.peers, parts.peer_limit, parts.hosts, parts.post, parts.reunion,
                parts.diagnostics, parts.threaded, parts.raises,
                std::bind_front(&Examiner::note_in, &parts.examiner),
                [this] { reducer_->disconnect(); },
                [this] {
                  parts_.names.forget();
                  parts_.examiner.forget_windows();
                  due_alerts_.expect_differences();
                }}),
      due_alerts_(parts.peers, contact_) {}

Reducer::Parts Exchange::reducer_parts() const {
  return {parts_.peers,      parts_.names,        parts_.device,
          parts_.peer_limit, parts_.device_limit, parts_.diagnostics};
}

void Exchange::start_together() {
  contact_.meet();
  started_together_ = true;
}

void Exchange::launch(Window& window, const FlushRequest& request) {
  if (parts_.peers.size() > 1) parts_.names.declare_new(parts_.meters);
  window.sender.rank = parts_.peers.rank();
  window.wants_comparison = parts_.examiner.wants_comparison();
  reducer_->launch(window, request);
}

ReducedWindow Exchange::run(Window& window) {
  const LocalValues local(window, parts_.meters, parts_.device_limit, parts_.diagnostics);
  if (!is_shared(window)) {
    const auto is_reduced = [&](const SlotRow& own) {
      return parts_.meters.at(own.slot).options.reduce;
    };
    const bool whole = parts_.peers.size() == 1 || std::ranges::none_of(local.rows(), is_reduced);
    return run_alone(window, local, {.whole = whole});
  }
  if (contact_.admits(turn_of(window), !local.rows().empty() || !local.histograms().empty())) {
    try {
      ReducedWindow reduced = run_together(window, local);
      contact_.succeed();
      parts_.deposits.drop_through(window.since);
      return reduced;
    } catch (const std::exception& error) {
      const bool all_was_flushed =
          !started_together_ && window.role != Role::training && local.rows().empty();
      all_was_flushed ? contact_.part_quietly() : contact_.fail(error.what());
    }
  }
  ran_alone_ = true;
  window.role = contact_.turn().role;
  const bool primary = parts_.peers.rank() == 0;
  if (!primary) leave_deposit(window, local);
  contact_.end_alone();
  return run_alone(window, local, primary ? collect_deposit(turn_of(window)) : Deposit{});
}

std::vector<Alert> Exchange::due_alerts(const Window& window, const std::vector<Alert>& alerts,
                                        const std::function<void()>& store) {
  if (is_shared(window)) return due_alerts_.after_window(alerts, store);
  if (!alerts.empty()) store();
  return alerts;
}

void Exchange::disconnect() noexcept {
  try {
    if (contact_.is_together()) parts_.peers.barrier();
  } catch (const TransportError&) {  // NOLINT(bugprone-empty-catch)
  }
  contact_.part();
  parts_.post.close();
  parts_.peers.release();
  reducer_->disconnect();  // Last, since the communicator may share its NCCL.
}

ReducedWindow Exchange::run_together(Window& window, const LocalValues& local) {
  contact_.meet();
  // A rank that has caught up by itself has examined windows since the others forgot theirs.
  if (std::exchange(ran_alone_, false)) parts_.examiner.forget_windows();
  window.wants_comparison = parts_.examiner.wants_comparison();  // Later than at the launch.
  const Reduction rows = reducer_->reduce(window, local);
  const Roster& carried = *window.roster;
  assert(rows.sums.size() == wire::header_sums + carried.size() * wire::row_sums);
  const Header header(rows);
  check_header(header);
  const Extras extras = header.has_extras ? reduce_extras(local, carried) : Extras{};

  ReducedWindow reduced{
      .report = {.step = header.step,
                 .time = window.time,
                 .partial = header.values_lost || header.lowest_step != header.highest_step},
      .all_closed = header.all_closed,
      .fullest_gpu = header.fullest_gpu_word,
      .compare_timers = header.compare_timers};
  ReadingsWriter readings(recycled_->take());
  std::vector<WrittenCurve> curves;
  // Both lists together, in the order of their keys.
  for (std::size_t i = 0, j = 0; i < carried.size() || j < extras.names.size();) {
    if (j == extras.names.size() || (i < carried.size() && by_key(carried[i], extras.names[j]))) {
      add_meter(*carried[i], row_of(rows, i, true), local, reduced, readings, curves);
      ++i;
    } else {
      add_meter(*extras.names[j], row_of(extras.rows, j, false), local, reduced, readings, curves);
      ++j;
    }
  }
  reduced.report.meters = readings.finish();
  parts_.names.end_window();
  reducer_->end_window(*window.number);

  for (const auto& [key, bins] : extras.histograms) {
    add_nonfinite(reduced, key.name, bins.summary.nan_count, bins.summary.inf_count,
                  local.first_bad_write(key));
  }
  if (parts_.peers.rank() == 0) add_histograms(reduced, extras.histograms, local.histograms());
  if (!curves.empty()) local.points().reduce(curves, header.most_steps, parts_.peers, reduced);
  conclude(reduced, local, parts_.peers);
  return reduced;
}

void Exchange::add_meter(KnownName& name, wire::PackedRow row, const LocalValues& local,
                         ReducedWindow& reduced, ReadingsWriter& readings,
                         std::vector<WrittenCurve>& curves) {
  const NameKey& key = *name.key;
  const double nans = row.sums[wire::nans];
  const double infs = row.sums[wire::infs];
  if (nans + infs > 0) {
    add_nonfinite(reduced, key.name, nans, infs, local.first_bad_write(name.slot));
  } else if (row.sums[wire::count] == 0 && !is_timed(key.kind, row)) {
    return;
  }
  parts_.names.note_written(name);
  if (name.shadowed) return;
  if (key.each_step) curves.push_back({&key, name.slot});
  if (key.reduce || parts_.peers.rank() == 0)
    add_reading(reduced, readings, key.name, key.kind, row);
  if (is_timed(key.kind, row)) add_timing(reduced, key, row, local.row(name.slot));
}

// Agrees on the names that the roster lacks, and then reduces on the host whatever had no row. So a
// meter's first window is neither lost nor late, and nor is its first after an idle time.
Exchange::Extras Exchange::reduce_extras(const LocalValues& local, const Roster& carried) {
  std::vector<NameKey> mine = parts_.names.unlisted(local.rows(), carried);
  for (const auto& [key, bins] : local.histograms()) mine.push_back(key);
  Extras extras{.histograms = local.histograms()};
  std::vector<NameKey> meters;
  for (NameKey& key : agree(parts_.peers, std::move(mine))) {
    if (key.histogram) {
      extras.histograms.try_emplace(key, empty_bins(key.edges.size()));
    } else {
      meters.push_back(std::move(key));
    }
  }
  for (const NameKey& key : parts_.names.list(meters)) warn_of_conflict(key);
  if (const Roster& latest = *parts_.names.roster(); &latest != &carried) {
    std::ranges::set_difference(latest, carried, std::back_inserter(extras.names), by_key);
  }

  local.pack(extras.names, extras.rows);
  for (const auto& [key, bins] : extras.histograms) pack(bins, key.reduce, extras.rows);
  if (extras.rows.sums.empty()) return extras;
  extras.rows = parts_.peers.all_reduce(std::move(extras.rows));

  const Reduction& result = extras.rows;
  auto sums = std::span(result.sums).subspan(extras.names.size() * wire::row_sums);
  auto maxima = std::span(result.maxima).subspan(extras.names.size() * wire::row_maxima);
  for (auto& [key, bins] : extras.histograms) unpack(sums, maxima, key.reduce, bins);
  assert(sums.empty() && maxima.empty());
  return extras;
}

void Exchange::warn_of_conflict(const NameKey& key) {
  if (!conflicts_.insert(key).second) return;
  ++parts_.diagnostics.conflicts;
  if (parts_.peers.rank() != 0) return;
  parts_.diagnostics.warn(fmt::format(
      "meter {} has different options on different ranks; the values of those that have {} are "
      "left out. Make it with the same options on every rank",
      printable(use_of(key.name) ? shown_name(key.name) : key.name), describe(options_of(key))));
}

void Exchange::check_header(const Header& header) {
  if (header.lowest_step != header.highest_step && parts_.peers.rank() == 0) {
    parts_.diagnostics.warn_once(
        "steps differ",
        fmt::format("the ranks flushed at different steps, from {} to {}, so such reports are "
                    "marked partial. Every rank must call step and flush alike; the usual cause is "
                    "`if rank == 0: flush`",
                    header.lowest_step, header.highest_step));
  }
  if (header.leaving_rank && !header.all_closed) contact_.expect_to_lose(*header.leaving_rank);
}

void Exchange::conclude(ReducedWindow& reduced, const LocalValues& local, Peers& peers) {
  show_model_meters(reduced, [&](const std::string& name) {
    const MeterState* meter = parts_.meters.find(name);
    const Row& own = local.row(meter != nullptr ? meter->slot : no_slot);
    return own.values.count > 0 ? std::optional(own.last_value) : std::nullopt;
  });
  warn_of_losses(reduced);
  parts_.examiner.examine(reduced, peers);
}

void Exchange::warn_of_losses(const ReducedWindow& reduced) {
  if (parts_.peers.rank() != 0) return;
  for (const std::string& name : reduced.taken_names) {
    parts_.diagnostics.warn_once(
        "taken name",
        fmt::format(
            "the program writes to {}, so a watched model's figure of that name is left out. "
            "Rename the meter, or give the watch a name",
            printable(name)));
  }
  for (const std::string& name : reduced.mixed_edges) {
    if (!conflicts_.insert({.histogram = true, .name = name}).second) continue;
    ++parts_.diagnostics.conflicts;
    parts_.diagnostics.warn(fmt::format(
        "histogram {} was given different bins at one step; only the values on the primary's "
        "edges, or else on one set of them, are kept. Give the same edges on every rank",
        printable(name)));
  }
  for (const auto& [name, points] : reduced.points) {
    if (points.empty() || !points.back().merged) continue;
    parts_.diagnostics.warn_once(
        "merged points",
        fmt::format("the later steps of {} in one window share one point, at step {}. A window has "
                    "room for {} steps, and for {} points of vectors: flush more often, and name "
                    "the same steps on every rank",
                    printable(name), points.back().step, max_points, max_window_points));
  }
}

ReducedWindow Exchange::run_alone(const Window& window, const LocalValues& local, Deposit others) {
  const bool closes = window.role != Role::training;
  ReducedWindow reduced{.report = {.step = std::max(window.step, closes ? others.step : 0),
                                   .time = window.time,
                                   .partial = lacks_values(window) || !others.whole},
                        .all_closed = closes,
                        .alone = !contact_.connected()};
  ReadingsWriter readings(recycled_->take());
  add_own_values(reduced, readings, local, parts_.meters, name_order_, std::move(others.values));
  reduced.report.meters = readings.finish();
  Peers nobody(nullptr, parts_.peer_limit);
  conclude(reduced, local, nobody);
  return reduced;
}

Deposit Exchange::collect_deposit(const Turn& turn) {
  Deposits& deposits = parts_.deposits;
  const bool is_last = turn.role != Role::training;
  if (contact_.primary_waits() || (is_last && started_together_ && parts_.post.is_open())) {
    const SteadyTime deadline = after(time_for_mail);
    while (!deposits.is_complete(turn.since) && steady_now() < deadline &&
           !parts_.peer_limit.ended()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (!parts_.threaded) parts_.post.refresh(time_for_mail);
    }
  }
  // A curve of now these ranks and now those would mislead. But the last window has no other
  // chance.
  const bool complete = deposits.is_complete(turn.since);
  if (!complete) contact_.stop_waiting();
  if (complete || is_last) return deposits.take(turn.since);
  deposits.drop_through(turn.since);
  return {};
}

void Exchange::leave_deposit(const Window& window, const LocalValues& local) {
  const std::int64_t count = local.count();
  const bool wanted = contact_.primary_waits() || window.role != Role::training;
  if (!wanted || !deposit(parts_.post, turn_of(window), pack_own_values(local, parts_.meters),
                          count, !lacks_values(window))) {
    parts_.diagnostics.dropped += count;
  }
}

}  // namespace rankmeter::detail
