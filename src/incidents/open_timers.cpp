#include "incidents/open_timers.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

namespace rankmeter::detail {
namespace {

/// A start searches them, so they must be few.
constexpr std::size_t max_timers = 64;

}  // namespace

void OpenTimers::start(Slot slot) {
  const std::int64_t steps = trail_.steps();
  // Until the first step has ended, any thread may turn out to be the trainer.
  if (steps > 0 && pthread_equal(pthread_self(), trail_.trainer()) == 0) return;
  const Lock lock(lock_);
  if (std::exchange(steps_, steps) != steps && !started_.empty()) {
    usual_.swap(started_);
    started_.clear();
  }
  if (open_.size() < max_timers) open_.push_back(slot);
  if (started_.size() < max_timers && std::ranges::find(started_, slot) == started_.end()) {
    started_.push_back(slot);
  }
}

void OpenTimers::stop(Slot slot) {
  const Lock lock(lock_);
  const auto found = std::ranges::find(open_ | std::views::reverse, slot);
  if (found != open_.rend()) open_.erase(std::prev(found.base()));
}

OpenTimers::Place OpenTimers::place() const {
  const std::int64_t steps = trail_.steps();
  const Lock lock(lock_);
  Place place;
  if (!open_.empty()) place.innermost = open_.back();
  if (started_.empty()) return place;
  place.progress = 0;
  if (steps_ != steps) return place;

  // An odd number lies inside a timer, and the next one after it.
  const bool inside = !open_.empty() && open_.back() == started_.back();
  const Slot latest = started_.back();
  const std::vector<Slot>& order = std::ranges::count(usual_, latest) > 0 ? usual_ : started_;
  place.progress =
      2 * static_cast<int>(std::ranges::find(order, latest) - order.begin()) + (inside ? 1 : 2);
  return place;
}

}  // namespace rankmeter::detail
