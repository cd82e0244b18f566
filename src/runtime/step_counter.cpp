#include "runtime/step_counter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <stdexcept>
#include <utility>

namespace rankmeter::detail {
namespace {

void check_order(std::int64_t step, std::optional<std::int64_t> last, bool may_repeat) {
  if (!last || step > *last || (may_repeat && step == *last)) return;
  throw std::invalid_argument(fmt::format(
      "step {} does not follow step {}: steps must increase, across epochs too. To go back to a "
      "checkpoint, close this logger and make one with resume_step",
      step, *last));
}

}  // namespace

StepCounter::StepCounter(const Options& options, const StepCounting& counting, const Parts& parts)
    : parts_(parts),
      progress_(options, counting, parts.clock.steady()),
      last_named_(options.resume_step),
      last_stepped_(options.resume_step),
      window_began_(parts.clock.peer_timeouts()) {}

void StepCounter::check_range(std::int64_t step) {
  if (step >= 0 && step <= max_step) return;
  throw std::invalid_argument(fmt::format("step {} is not between 0 and 2^53 - 1", step));
}

void StepCounter::check_step(std::int64_t step) const {
  check_range(step);
  check_order(step, last_stepped_, false);
  check_order(step, last_named_, true);
}

void StepCounter::check_flush(std::int64_t step) const {
  check_range(step);
  check_order(step, last_named_, true);
}

void StepCounter::end_step(std::int64_t step, std::optional<Stream> stream) {
  last_stepped_ = step;
  end_step_by_flush(step, stream);
}

void StepCounter::end_step_by_flush(std::int64_t step, std::optional<Stream> stream) {
  const Seconds now = parts_.clock.steady();
  step == last_stepped_ ? progress_.end_step(step, now) : progress_.flush_at(step, now);
  end_tick(step, stream);
}

void StepCounter::end_unfinished_step(bool failed) {
  if (!failed && last_named_ && progress_.is_last(*last_named_)) return;
  if (last_named_ >= max_step) return;
  const std::int64_t unfinished = parts_.trail.present().step;
  // Alone in their window, they must not take the place of the last step's report.
  if (failed && last_named_ && ticks_.empty()) last_named_ = unfinished;
  record_tick(unfinished, std::nullopt);
}

void StepCounter::end_tick(std::int64_t step, std::optional<Stream> stream) {
  assert(step >= last_named_.value_or(0));
  last_named_ = step;
  record_tick(step, stream);
}

void StepCounter::record_tick(std::int64_t step, std::optional<Stream> stream) {
  if (parts_.recorder.has_sightings()) parts_.last_words.gather();
  parts_.trail.end_tick(step);
  last_tick_ = parts_.recorder.end_tick(stream);
  ticks_.record(last_tick_, step);
}

Window StepCounter::end_window(Role role) {
  assert(last_named_ && !ticks_.empty());
  return {.step = *last_named_,
          .role = role,
          .end = {static_cast<double>(last_tick_), infinity},
          .ticks = std::exchange(ticks_, {}),
          .progress = progress_.end_window(parts_.clock.steady())};
}

Window StepCounter::side_window(std::int64_t step) {
  last_named_ = std::max(step, last_named_.value_or(0));
  parts_.trail.pass(step);
  Window window{.step = step, .end = parts_.recorder.next_stamp()};
  window.ticks.record(0, step);
  return window;
}

Seconds StepCounter::time_window() {
  const SteadyTime now = parts_.clock.peer_timeouts();
  longest_window_ = std::max<Seconds>(longest_window_, now - std::exchange(window_began_, now));
  return longest_window_;
}

}  // namespace rankmeter::detail
