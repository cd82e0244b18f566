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

StepCounter::StepCounter(const Options& options, const StepCounting& counting, const Clock& clock,
                         Recorder& recorder)
    : clock_(clock),
      recorder_(recorder),
      progress_(options, counting, clock.steady()),
      last_named_(options.resume_step),
      last_stepped_(options.resume_step),
      window_began_(clock.peer_timeouts()) {}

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
  const Seconds now = clock_.steady();
  step == last_stepped_ ? progress_.end_step(step, now) : progress_.flush_at(step, now);
  end_tick(step, stream);
}

void StepCounter::end_failed_step() {
  if (!last_named_ || *last_named_ >= max_step) return;
  // Alone in their window, they must not take the place of the last step's report.
  const std::int64_t failed = *last_named_ + 1;
  if (ticks_.empty()) last_named_ = failed;
  ticks_.record(recorder_.end_tick(std::nullopt), failed);
}

void StepCounter::end_tick(std::int64_t step, std::optional<Stream> stream) {
  assert(step >= last_named_.value_or(0));
  last_named_ = step;
  ticks_.record(recorder_.end_tick(stream), step);
}

Window StepCounter::end_window(Role role) {
  assert(last_named_ && !ticks_.empty());
  return {.step = *last_named_,
          .role = role,
          .ticks = std::exchange(ticks_, {}),
          .progress = progress_.end_window(clock_.steady())};
}

Window StepCounter::side_window(std::int64_t step) {
  last_named_ = std::max(step, last_named_.value_or(0));
  Window window{.step = step};
  window.ticks.record(0, step);
  return window;
}

Seconds StepCounter::time_window() {
  const SteadyTime now = clock_.peer_timeouts();
  longest_window_ = std::max<Seconds>(longest_window_, now - std::exchange(window_began_, now));
  return longest_window_;
}

}  // namespace rankmeter::detail
