#include "window/tick_log.hpp"

#include <algorithm>
#include <cassert>

namespace rankmeter::detail {

void TickLog::record(std::int64_t tick, std::int64_t step) {
  if (!runs_.empty()) {
    Run& run = runs_.back();
    assert(tick == run.last_tick + 1);
    if (run.first_tick == run.last_tick) run.stride = step - run.first_step;
    if (run.at(tick) == step) {
      run.last_tick = tick;
      return;
    }
  }
  if (runs_.size() == max_runs) {
    for (std::size_t i = 1; i < max_runs / 2; ++i) runs_[i] = runs_[2 * i];
    runs_.resize(max_runs / 2);
  }
  runs_.push_back({.first_tick = tick, .last_tick = tick, .first_step = step});
}

std::int64_t TickLog::step_at(double tick) const {
  assert(!empty());
  const auto wanted =
      static_cast<std::int64_t>(std::clamp(tick, static_cast<double>(runs_.front().first_tick),
                                           static_cast<double>(runs_.back().last_tick)));
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, wanted, {}, &Run::first_tick));
  return run.at(std::min(wanted, run.last_tick));
}

}  // namespace rankmeter::detail
