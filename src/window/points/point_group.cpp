#include "window/points/point_group.hpp"

#include <algorithm>
#include <cassert>
#include <iterator>
#include <set>

#include "comm/packing.hpp"
#include "meters/kinds.hpp"
#include "window/model_meters.hpp"

namespace rankmeter::detail {
namespace {

// The all-reduce has a place for each step. Its maxima begin with these words for each place, and
// then both arrays have a row for each curve and place.
enum PlaceWord : std::uint8_t { highest_step, negated_lowest_step, merged, place_words };

bool steps_are_alike(const Reduction& result, std::size_t places) {
  for (std::size_t place = 0; place < places; ++place) {
    const double* words = &result.maxima[place * place_words];
    if (words[highest_step] > -words[negated_lowest_step]) return false;
  }
  return true;
}

/// The steps of all ranks, if they are of a few sorts. Otherwise some, and the last of all.
std::vector<std::int64_t> unite(std::vector<std::int64_t> own, std::int64_t last, Peers& peers) {
  constexpr int broadcasts = 8;
  std::set<std::int64_t> all;
  for (int round = 0; round < broadcasts; ++round) {
    const std::string offer = peers.first(own.empty() ? "" : to_bytes(own));
    if (offer.empty()) break;
    std::ranges::copy(from_bytes<std::vector<std::int64_t>>(offer), std::inserter(all, all.end()));
    std::erase_if(own, [&](std::int64_t step) { return all.contains(step); });
  }
  all.insert(last);
  return {all.begin(), all.end()};
}

/// Keeps the first `limit` steps, and the last.
void shorten(std::vector<std::int64_t>& steps, std::size_t limit) {
  if (steps.size() <= limit) return;
  steps.erase(steps.begin() + static_cast<std::ptrdiff_t>(limit), steps.end() - 1);
}

/// Adds the row of a later step, whose ticks are therefore all new.
void add_later(Row& into, const Row& later, Keeps keeps) {
  const std::uint32_t earlier_ticks = into.ticks.count;
  merge(into, later, keeps);
  if (later.ticks.count == 0) return;
  into.ticks = later.ticks;
  into.ticks.count += earlier_ticks;
}

}  // namespace

PointGroup::PointGroup(TrackGroup group, const TrackedWindow& tracked, MeterTable& meters,
                       const wire::Sender& sender)
    : sender_(sender) {
  if (tracked.ticks.empty() || meters.track_count(group) == 0) return;
  std::vector<EndedTick> ticks;
  for (const EndedTick& tick : tracked.ticks) append(ticks, tick, tracked.merged_ticks[group]);
  for (const EndedTick& tick : ticks) {
    const auto [place, is_new] = steps_.try_emplace(tick.step, tick);
    if (is_new) continue;
    EndedTick& step = place->second;
    step.training_seconds += tick.training_seconds;
    step.seconds += tick.seconds;
    step.merged |= tick.merged;
    if (step.note.empty()) step.note = tick.note;
  }
  const auto add_row = [&](Track track, double tick, const Row& row) {
    const MeterState& meter = meters.on_track(track);
    if (meter.group != group) return;
    // A write that raced with the flush counts for the nearest step.
    const std::int64_t step =
        std::ranges::lower_bound(ticks.begin(), ticks.end() - 1, tick, {}, &EndedTick::tick)->step;
    merge(rows_[meter.slot][step], row, meter.keeps);
    if (meter.options.spike) weights_[{meter.name, step}] += row.weight;
  };
  for (const auto& [track, tick, row] : tracked.on_host) add_row(track, tick, row);
  for (const auto& [place, row] : tracked.from_device) add_row(place.first, place.second, row);
}

PointGroup::Layout PointGroup::lay_out(std::vector<WrittenCurve> curves, std::size_t steps) const {
  if (curves.empty()) return {};
  const std::size_t limit = points_for_each_of(curves.size());
  Layout layout{std::move(curves), std::min(steps, limit + 1)};
  if (rows_.empty()) return layout;  // Such a rank, as one that has closed, has no say.
  for (const auto& [number, step] : steps_) layout.places.push_back(number);
  shorten(layout.places, limit);
  assert(layout.places.size() <= layout.place_count);
  return layout;
}

wire::Sender PointGroup::sender_in(const EndedTick& step) const {
  wire::Sender sender = sender_;
  sender.seconds = step.training_seconds > 0 ? step.training_seconds : step.seconds;
  return sender;
}

// Each of this rank's steps has a place, or else a later step has.
Reduction PointGroup::operands(const Layout& layout) const {
  const Steps& places = layout.places;
  const std::size_t place_count = layout.place_count;
  const auto place_of = [&](std::int64_t step) {
    return static_cast<std::size_t>(std::ranges::lower_bound(places, step) - places.begin());
  };
  const std::size_t row_count = layout.curves.size() * place_count;
  const std::size_t lead = place_count * place_words;
  Reduction words{std::vector<double>(row_count * wire::row_sums),
                  std::vector<double>(lead + row_count * wire::row_maxima, -infinity)};
  std::vector<wire::Sender> senders(place_count, {.rank = sender_.rank});
  for (std::size_t place = 0; place < places.size(); ++place) {
    double* word = &words.maxima[place * place_words];
    word[highest_step] = static_cast<double>(places[place]);
    word[negated_lowest_step] = -word[highest_step];
  }
  if (rows_.empty()) return words;
  for (const auto& [number, step] : steps_) {
    const std::size_t place = place_of(number);
    if (step.merged || places[place] != number) words.maxima[place * place_words + merged] = 1;
    wire::Sender& sender = senders[place];
    const double earlier_seconds = sender.seconds;
    sender = sender_in(step);
    sender.seconds += earlier_seconds;
  }

  std::size_t next = 0;
  for (const auto& [key, slot] : layout.curves) {
    std::vector<Row> rows(place_count);
    if (const auto own = rows_.find(slot); own != rows_.end()) {
      for (const auto& [step, row] : own->second) {
        add_later(rows[place_of(step)], row, traits_of(key->kind).keeps);
      }
    }
    for (std::size_t place = 0; place < place_count; ++place, ++next) {
      pack_row(key->kind, rows[place], senders[place], &words.sums[next * wire::row_sums],
               &words.maxima[lead + next * wire::row_maxima]);
    }
  }
  return words;
}

PointGroup::Steps PointGroup::agree_on(const Steps& own, std::int64_t last, Peers& peers) const {
  Steps all = unite(own, last, peers);
  // A point would mislead if some rank's values were missing from it. So from the first step that
  // one cannot give by itself, all share the last.
  double first_shared = infinity;
  std::int64_t previous = -1;
  for (const auto& [number, step] : steps_) {
    if (!own.empty() && (step.merged || !std::ranges::binary_search(all, number))) {
      first_shared = static_cast<double>(step.merged ? previous + 1 : number);
      break;
    }
    previous = number;
  }
  first_shared = -peers.all_reduce({.sums = {0}, .maxima = {-first_shared}}).maxima.front();
  std::erase_if(all, [&](std::int64_t step) {
    return step != last && static_cast<double>(step) >= first_shared;
  });
  return all;
}

void PointGroup::add_all(Layout layout, Reduction result, Peers& peers,
                         ReducedWindow& reduced) const {
  if (!steps_are_alike(result, layout.place_count)) {
    double last = 0;
    for (std::size_t place = 0; place < layout.place_count; ++place) {
      last = std::max(last, result.maxima[place * place_words + highest_step]);
    }
    layout.places = agree_on(layout.places, static_cast<std::int64_t>(last), peers);
    shorten(layout.places, points_for_each_of(layout.curves.size()));
    layout.place_count = layout.places.size();
    result = peers.all_reduce(operands(layout));
  }

  const std::size_t steps = layout.place_count;
  std::size_t next = 0;
  for (const auto& [key, slot] : layout.curves) {
    NameKey point = *key;
    reduced.points[point.name].reserve(steps);
    for (std::size_t place = 0; place < steps; ++place, ++next) {
      const wire::PackedRow row{&result.sums[next * wire::row_sums],
                                &result.maxima[steps * place_words + next * wire::row_maxima]};
      if (row.sums[wire::count] == 0) continue;
      const double* word = &result.maxima[place * place_words];
      point.step = static_cast<std::int64_t>(word[highest_step]);
      add(point, row, reduced);
      reduced.points[point.name].back().merged = word[merged] > 0;
    }
  }
}

void PointGroup::pack(const NameKey& key, Slot slot, PackedValues& into) const {
  const auto own = rows_.find(slot);
  if (own == rows_.end()) return;
  NameKey point = key;
  point.point = true;
  for (const auto& [step, row] : own->second) {
    point.step = step;
    Reduction& words = into[point];
    words = {std::vector<double>(wire::row_sums), std::vector<double>(wire::row_maxima)};
    pack_row(key.kind, row, sender_in(steps_.at(step)), words.sums.data(), words.maxima.data());
  }
}

void PointGroup::add(const NameKey& key, wire::PackedRow row, ReducedWindow& reduced) const {
  if (row.sums[wire::count] == 0) return;
  StepPoint point{.step = key.step,
                  .time = reduced.report.time,
                  .reading = reading_of(key.name, key.kind, row),
                  .spans_step = spans_last_step(key.kind, row)};
  const auto own = steps_.find(key.step);
  if (own != steps_.end()) {
    point.time = own->second.time;
    point.merged = own->second.merged;
  }
  reduced.points[key.name].push_back(point);
  if (key.spike == 0) return;
  WatchedCurve& watched = reduced.watched[key.name];
  watched.height = key.spike;
  const auto weight = weights_.find({key.name, key.step});
  watched.weights.push_back({.own = weight != weights_.end() ? weight->second : 0,
                             .usual = row.sums[wire::weight] / row.sums[wire::ranks]});
  if (own != steps_.end()) reduced.notes.try_emplace(key.step, own->second.note);
}

}  // namespace rankmeter::detail
