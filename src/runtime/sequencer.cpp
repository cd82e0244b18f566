#include "runtime/sequencer.hpp"

#include <fmt/format.h>

#include <cassert>
#include <thread>
#include <utility>

#include "base/interruption.hpp"

namespace rankmeter::detail {

using State = LifeCycle::State;

// Each call asks the life cycle before it takes the lock, which a fork may have caught held, and
// again after, since it may have waited for a close.

void Sequencer::progress(const ProgressUpdate& update) {
  if (!parts_.life.accepts()) return;
  const Lock lock(mutex_);
  steps_.update(update);
  tell_watch_of_pause();
}

void Sequencer::watch_pauses(bool watched) {
  if (!parts_.life.accepts()) return;
  const Lock lock(mutex_);
  watches_pauses_ = watched;
  tell_watch_of_pause();
}

void Sequencer::tell_watch_of_pause() {
  parts_.watch.set_paused(steps_.paused() && !watches_pauses_);
}

std::optional<FutureReport> Sequencer::step(std::int64_t step, std::optional<Stream> stream) {
  if (!parts_.life.accepts()) return std::nullopt;
  const Lock lock(mutex_);
  if (!parts_.life.accepts()) return std::nullopt;
  steps_.check_step(step);
  parts_.device.refuse_capture("end a step", stream);
  parts_.life.move_to(State::open);
  steps_.end_step(step, stream);
  tell_watch_of_pause();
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
  tell_watch_of_pause();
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

const WindowFlow::Outcome& Sequencer::SentWindow::await() const {
  while (report.wait_for(Seconds(0.05)) != std::future_status::ready) Interruptible::poll();
  return *outcome;
}

Sequencer::SentWindow Sequencer::send(Role role, bool collective, std::optional<Stream> stream) {
  SentWindow sent;
  if (parts_.raises || role != Role::training)
    sent.outcome = std::make_shared<WindowFlow::Outcome>();
  sent.report = parts_.flow.send(steps_.end_window(role, stream), collective,
                                 parts_.flow.whole(stream), sent.outcome);
  return sent;
}

FutureReport Sequencer::flush_and_raise(std::optional<Stream> stream) {
  steps_.time_window();
  SentWindow sent = send(Role::training, true, stream);
  if (!parts_.raises) return std::move(sent.report);
  const std::optional<SentWindow> previous = std::exchange(unchecked_, sent);
  if (!previous || previous->await().due_alerts.empty()) return sent.report;
  // The window that has just ended was written before anyone knew, and must not raise again.
  unchecked_.reset();
  parts_.life.move_to(State::raised);
  throw NonFiniteError(previous->outcome->due_alerts);
}

void Sequencer::close(std::optional<Stream> stream, const std::function<bool()>& interrupted) {
  if (!parts_.life.active()) return;
  const Lock lock(mutex_);
  if (!parts_.life.active()) return;
  parts_.device.attempt([](Device& device) { device.accumulator->forget_streams(); });
  parts_.device.refuse_capture("close the logger", std::nullopt);
  if (stream) parts_.device.refuse_capture("close the logger", stream);
  parts_.life.move_to(State::closed);
  bool cut_short = false;
  const auto is_cut_short = [&] {
    if (cut_short || !interrupted || !interrupted()) return cut_short;
    parts_.peer_limit.end_in({});
    parts_.device_limit.end_in(Seconds(1));
    parts_.flow.hurry();
    return cut_short = true;
  };
  const Interruptible waits(is_cut_short);
  std::vector<Alert> alerts = shut_down(Role::closing, is_cut_short);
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
    if (role == Role::leaving) steps_.end_unfinished_step(failed);
    shut_down(role, [] { return false; });
  } catch (const std::exception& error) {
    parts_.diagnostics.warn(fmt::format("the logger could not be closed: {}", error.what()));
  }
}

std::vector<Alert> Sequencer::shut_down(Role role, const std::function<bool()>& interrupted) {
  assert(role != Role::training && !parts_.life.active());
  std::vector<Alert> alerts;
  if (unchecked_) alerts = unchecked_->await().due_alerts;
  allow_for_long_windows(role);
  parts_.flow.prepare_to_close(role);

  // Ranks that still train need an answer to each of their flushes.
  std::optional<Progress> progress;
  for (bool all_closed = false; !all_closed;) {
    steps_.repeat_last_step();
    allow_for_long_windows(role);
    const SentWindow sent = send(role, parts_.flow.close_is_collective(), std::nullopt);
    const WindowFlow::Outcome& outcome = sent.await();
    all_closed = outcome.all_closed;
    if (alerts.empty()) alerts = outcome.due_alerts;
    if (!progress) progress = sent.report.get()->progress;
  }
  parts_.watch.finish(Seconds(interrupted() ? 0.3 : 2));
  parts_.flow.close(*progress, role, interrupted);
  return alerts;
}

// Ranks that still train owe their next flush only after a whole window.
void Sequencer::allow_for_long_windows(Role role) {
  const Seconds longest = steps_.time_window();
  if (role == Role::closing) parts_.peer_limit.extend(longest);
}

}  // namespace rankmeter::detail
