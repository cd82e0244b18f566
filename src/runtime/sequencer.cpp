#include "runtime/sequencer.hpp"

#include <fmt/format.h>

#include <cassert>
#include <thread>
#include <utility>

namespace rankmeter::detail {

using State = LifeCycle::State;

// Each call asks the life cycle before it takes the lock, which a fork may have caught held, and
// again after, since it may have waited for a close.

void Sequencer::progress(const ProgressUpdate& update) {
  if (!parts_.life.accepts()) return;
  const Lock lock(mutex_);
  steps_.update(update);
}

std::optional<FutureReport> Sequencer::step(std::int64_t step, std::optional<Stream> stream) {
  if (!parts_.life.accepts()) return std::nullopt;
  const Lock lock(mutex_);
  if (!parts_.life.accepts()) return std::nullopt;
  steps_.check_step(step);
  parts_.device.refuse_capture("end a step", stream);
  parts_.life.move_to(State::open);
  steps_.end_step(step, stream);
  if (!parts_.schedule.flushes(step)) return std::nullopt;
  return flush_and_raise(stream);
}

FutureReport Sequencer::flush(std::int64_t step, std::optional<Stream> stream) {
  if (!parts_.life.accepts()) return no_report(step);
  const Lock lock(mutex_);
  if (!parts_.life.accepts()) return no_report(step);
  steps_.check_flush(step);
  parts_.device.refuse_capture("flush", stream);
  parts_.life.move_to(State::open);
  steps_.end_step_by_flush(step, stream);
  return flush_and_raise(stream);
}

FutureReport Sequencer::flush_some(const FlushRequest& request, std::int64_t step,
                                   bool collective) {
  if (!parts_.life.accepts()) return no_report(step);
  const Lock lock(mutex_);
  if (!parts_.life.accepts()) return no_report(step);
  StepCounter::check_range(step);
  parts_.device.refuse_capture("flush", request.stream);
  return parts_.flow.send(steps_.side_window(step), collective, request);
}

FutureReport Sequencer::flush_and_raise(std::optional<Stream> stream) {
  steps_.time_window();
  FutureReport report =
      parts_.flow.send(steps_.end_window(Role::training), true, parts_.flow.whole(stream));
  if (!parts_.raises) return report;
  const FutureReport previous = std::exchange(unchecked_, report);
  if (!previous.valid() || previous.get()->alerts.empty()) return report;
  // The window that has just ended was written before anyone knew, and must not raise again.
  unchecked_ = {};
  parts_.life.move_to(State::raised);
  throw NonFiniteError(previous.get()->alerts);
}

void Sequencer::close(std::optional<Stream> stream) {
  if (!parts_.life.active()) return;
  const Lock lock(mutex_);
  if (!parts_.life.active()) return;
  parts_.device.attempt([](Device& device) { device.accumulator->forget_streams(); });
  parts_.device.refuse_capture("close the logger", std::nullopt);
  if (stream) parts_.device.refuse_capture("close the logger", stream);
  parts_.life.move_to(State::closed);
  std::vector<Alert> alerts = shut_down(Role::closing);
  if (!alerts.empty()) throw NonFiniteError(std::move(alerts));
}

void Sequencer::leave(bool failed) noexcept {
  if (!parts_.life.active()) return;
  // `NonFiniteError` was thrown on every rank, so all are on their way here.
  const Role role = parts_.life.state() == State::raised ? Role::closing : Role::leaving;
  if (role == Role::leaving) {
    parts_.peer_limit.end_in(exit_grace);
    parts_.device_limit.end_in(exit_grace + Seconds(1));  // An aborted all-reduce needs a moment.
  }
  try {
    // The process may be exiting from a signal handler that interrupted a flush on this thread.
    const SteadyTime deadline = after(2 * exit_grace);
    while (!mutex_.try_lock()) {
      if (steady_now() >= deadline) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    const Lock lock(mutex_, std::adopt_lock);
    if (!parts_.life.active()) return;
    parts_.life.move_to(State::left);
    parts_.device.attempt([](Device& device) { device.accumulator->forget_streams(); });
    if (failed && role == Role::leaving) steps_.end_failed_step();
    shut_down(role);
  } catch (const std::exception& error) {
    parts_.diagnostics.warn(fmt::format("the logger could not be closed: {}", error.what()));
  }
}

std::vector<Alert> Sequencer::shut_down(Role role) {
  assert(role != Role::training && !parts_.life.active());
  std::vector<Alert> alerts;
  if (unchecked_.valid()) alerts = unchecked_.get()->alerts;
  allow_for_long_windows(role);
  parts_.flow.prepare_to_close(role);

  // Ranks that still train need an answer to each of their flushes.
  std::optional<Progress> progress;
  for (bool all_closed = false; !all_closed;) {
    steps_.repeat_last_step();
    allow_for_long_windows(role);
    const std::shared_ptr<const Report> report =
        parts_.flow
            .send(steps_.end_window(role), parts_.flow.close_is_collective(),
                  parts_.flow.whole(std::nullopt), &all_closed)
            .get();
    if (parts_.raises && alerts.empty()) alerts = report->alerts;
    if (!progress) progress = report->progress;
  }
  parts_.flow.close(*progress, role);
  return alerts;
}

// Ranks that still train owe their next flush only after a whole window.
void Sequencer::allow_for_long_windows(Role role) {
  const Seconds longest = steps_.time_window();
  if (role == Role::closing) parts_.peer_limit.extend(longest);
}

}  // namespace rankmeter::detail
