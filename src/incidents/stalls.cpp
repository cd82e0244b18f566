#include "incidents/stalls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/median.hpp"
#include "incidents/verdict.hpp"

namespace rankmeter::detail {

using State = Position::State;

StallWatch::StallWatch(Parts parts, const Options& options, SteadyTime now)
    : parts_(std::move(parts)),
      stall_after_(options.stall_after),
      timeout_(options.timeout),
      stepped_at_(now),
      active_at_(now) {}

Seconds StallWatch::limit() const {
  if (stall_after_) return *stall_after_;
  if (steps_ == 0) return timeout_;
  if (step_times_.empty()) return shortest_default;
  std::vector<Seconds> times(step_times_.begin(), step_times_.end());
  return std::max(shortest_default, usual_steps * lower_median(times));
}

void StallWatch::count_steps(std::int64_t steps, SteadyTime now) {
  constexpr std::size_t remembered = 15;
  if (steps_ > 0) {  // The first step holds the start-up.
    if (step_times_.size() == remembered) step_times_.pop_front();
    step_times_.emplace_back(Seconds(now - stepped_at_) / static_cast<double>(steps - steps_));
  }
  if (std::exchange(others_called_in_step_, false) && now - stepped_at_ < limit() / 2)
    others_always_call_ = true;
  steps_ = steps;
  stepped_at_ = now;
}

void StallWatch::excuse(Seconds time) {
  stepped_at_ = after(time, stepped_at_);
  active_at_ = after(time, active_at_);
}

void StallWatch::look(const Pulse& pulse, SteadyTime now) {
  const bool stepped = pulse.steps != steps_;
  others_called_in_step_ |= pulse.others_called && steps_ > 0;
  if (stepped) count_steps(pulse.steps, now);
  if (stepped || pulse.trainer_called || pulse.paused ||
      (pulse.others_called && !others_always_call_)) {
    active_at_ = now;
    at_prompt_ = false;
  }
  const Seconds longest = limit();
  // Other ranks' clocks may run out sooner. A rank that is silent then would be blamed.
  if (now - stepped_at_ >= longest / 2) parts_.post.listen();

  State state = now - active_at_ >= longest && !at_prompt_ ? State::stuck : State::active;
  if (pulse.closing) state = State::closing;
  const std::uint64_t roll_call = parts_.post.bulletin().roll_call;
  const bool asked = std::exchange(roll_call_, roll_call) != roll_call;
  const bool changed = state != told_ && (state == State::stuck || told_ == State::stuck);
  if (!asked && !changed && !(stepped && told_since_step_)) return;

  Position position = parts_.locate(state == State::stuck);
  at_prompt_ |= position.frames.at_prompt;
  position.state = position.frames.at_prompt ? State::active : state;
  position.limit_seconds = longest.count();
  const bool is_new_stall =
      std::exchange(told_, position.state) != State::stuck && told_ == State::stuck;
  told_since_step_ = !stepped || asked;
  tell(position, is_new_stall);
}

void StallWatch::tell(const Position& position, bool is_new_stall) {
  const std::string own = is_new_stall ? describe_alone(parts_.rank, position, parts_.hosts) : "";
  if (parts_.rank != 0 && !parts_.post.is_live()) {
    if (is_new_stall) parts_.diagnostics.warn(own);
    return;
  }
  std::string last_resort = own;
  if (is_new_stall && position.frames.own != holding_the_gil) {  // Then no letter goes out.
    last_resort += fmt::format(". The primary, rank 0 ({}), is silent (stopped, dead or cut off)",
                               parts_.hosts.describe(0));
  }
  parts_.post.send(Topic::position, PositionLetter{position, roll_call_}, {.text = last_resort});
}

}  // namespace rankmeter::detail
