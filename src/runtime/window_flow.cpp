#include "runtime/window_flow.hpp"

#include <fmt/format.h>

#include <utility>

namespace rankmeter::detail {

FutureReport no_report(std::int64_t step) {
  std::promise<std::shared_ptr<const Report>> report;
  report.set_value(std::make_shared<const Report>(Report{.step = step, .partial = true}));
  return report.get_future();
}

FutureReport WindowFlow::send(Window window, bool collective, const FlushRequest& request,
                              bool* all_closed) {
  Reducer& reducer = parts_.exchange.reducer();
  background_.wait_below(reducer.window_limit(request.end - request.first));

  if (collective) window.number = collective_windows_++;
  parts_.device.retry_reserve();
  window.lacked_room = parts_.device.take_losses(request.first, request.end);
  window.time = parts_.clock.wall();
  window.rows = parts_.meters.take_rows(request.first, request.end);
  window.histograms = parts_.histograms.take(collective || window.role != Role::training);
  parts_.names.declare_new(parts_.meters);
  reducer.launch(window, request);

  FutureReport report = window.report.get_future();
  in_background([this, all_closed, moved = std::make_shared<Window>(std::move(window))] {
    finish(*moved, all_closed);
  });
  return report;
}

void WindowFlow::finish(Window& window, bool* all_closed) {
  std::shared_ptr<const Report> report;
  bool last = window.role != Role::training;
  try {
    ReducedWindow reduced = parts_.exchange.run(window);
    window.device = {};
    reduced.report.progress = window.progress;
    last = reduced.all_closed;
    report = parts_.outlets.publish(std::move(reduced));
    if (parts_.raises && !report->alerts.empty()) {
      // The first rank to raise may end the job, so none learns of it before it is written.
      parts_.outlets.drain_sinks();
      if (window.number) parts_.exchange.barrier();
    }
  } catch (const std::exception& error) {  // Out of memory, most likely.
    ++parts_.diagnostics.dropped;
    parts_.diagnostics.warn_once("window", fmt::format("a window was lost: {}", error.what()));
    last = window.role != Role::training;
    report = no_report(window.step).get();
  }
  if (all_closed != nullptr) *all_closed = last;
  window.report.set_value(std::move(report));
}

void WindowFlow::prepare_to_close(Role role) {
  // A timer that has outlasted a wait for the whole device is stuck, and the other ranks wait.
  const bool waited = parts_.exchange.reducer().prepare_to_close(role, background_);
  const WaitLimit no_wait(Seconds::zero());
  const std::size_t stuck = parts_.recorder.await_timers(waited ? no_wait : parts_.device_limit);
  parts_.diagnostics.dropped += static_cast<std::int64_t>(stuck);
}

void WindowFlow::close(const Progress& progress, Role role) {
  parts_.outlets.close(progress, role);
  // No rank exits, and so has the launcher end the job, before the files are whole.
  // It is not for this thread, where a Python communicator would run the trainer's signal handlers.
  in_background([this] { parts_.exchange.disconnect(); });
  background_.stop();
  parts_.exchange.reducer().stop();
}

void WindowFlow::drain(Seconds timeout) {
  const SteadyTime deadline = after(timeout);
  background_.wait_below(1, deadline);
  parts_.outlets.drain(deadline);
}

void WindowFlow::in_background(std::function<void()> task) {
  if (parts_.threaded) {
    background_.push(std::move(task));
  } else {
    task();
  }
}

}  // namespace rankmeter::detail
