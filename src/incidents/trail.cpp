#include "incidents/trail.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace rankmeter::detail {
namespace {

/// In one step. A later note replaces the last.
constexpr std::size_t max_notes = 16;

}  // namespace

void Trail::note(std::string_view text, double order) {
  const Lock lock(mutex_);
  std::vector<Note>& notes = find(infinity)->notes;
  if (notes.size() == max_notes) notes.pop_back();
  notes.push_back({order, std::string(shortened(text, max_note_bytes))});
}

void Trail::end_tick(std::int64_t step) {
  const Lock lock(mutex_);
  Tick& ended = *find(infinity);
  ended.step = step;
  ended.since = since_;
  count(step);

  Tick& next = ticks_[static_cast<std::size_t>(++present_) % remembered_ticks];
  if (next.kept) {
    if (kept_.size() == remembered_ticks) kept_.pop_front();
    kept_.push_back(std::exchange(next, {}));
  }
  next.number = present_;
  next.notes.clear();
}

void Trail::pass(std::int64_t step) {
  const Lock lock(mutex_);
  count(step);
}

void Trail::count(std::int64_t step) {
  trainer_.store(pthread_self(), std::memory_order_relaxed);
  if (step < next_step_) return;
  spacing_ = step + 1 - std::exchange(next_step_, step + 1);
  steps_.store(steps() + 1, std::memory_order_relaxed);
}

std::pair<std::int64_t, std::int64_t> Trail::steps_around() const {
  const Lock lock(mutex_);
  return {next_step_ - 1, next_step_ - 1 + spacing_};
}

void Trail::end_window(WindowId id) {
  const Lock lock(mutex_);
  since_ = id;
}

void Trail::keep(Stamp stamp) {
  const Lock lock(mutex_);
  if (Tick* tick = find(stamp.tick)) tick->kept = true;
}

Trail::Tick* Trail::find(double tick) const {
  const auto number = static_cast<std::int64_t>(std::min(tick, static_cast<double>(present_)));
  Tick& recent = ticks_[static_cast<std::size_t>(number) % remembered_ticks];
  if (recent.number == number) return &recent;
  const auto old = std::ranges::lower_bound(kept_, number, {}, &Tick::number);
  return old != kept_.end() && old->number == number ? &*old : nullptr;
}

std::string Trail::note_in(std::int64_t step) const {
  const Lock lock(mutex_);
  for (std::int64_t number = present_ - 1; number >= 0; --number) {
    const Tick* tick = find(static_cast<double>(number));
    if (tick == nullptr) break;
    if (tick->step == step && !tick->notes.empty()) return tick->notes.back().text;
  }
  return {};
}

Circumstances Trail::of(Stamp stamp) const {
  const Lock lock(mutex_);
  Circumstances found{.step = next_step_, .since = since_};
  const Tick* tick = find(stamp.tick);
  if (tick == nullptr) return found;
  if (tick->number < present_) found = {.step = tick->step, .since = tick->since};
  if (tick->notes.empty()) return found;
  const auto later = std::ranges::upper_bound(tick->notes, stamp.order, {}, &Note::order);
  found.note = (later == tick->notes.begin() ? later : std::prev(later))->text;
  return found;
}

}  // namespace rankmeter::detail
