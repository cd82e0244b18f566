// The life of a window: `Runtime`'s steps and flushes.
#include <fmt/format.h>

#include <utility>

#include "core/runtime.hpp"

namespace rankmeter::detail {
namespace {

void check_range(std::int64_t step) {
  if (step >= 0 && step <= max_step) return;
  throw std::invalid_argument(fmt::format("step {} is not between 0 and 2^53 - 1", step));
}

void check_order(std::int64_t step, std::optional<std::int64_t> last, bool may_repeat) {
  if (!last || step > *last || (may_repeat && step == *last)) return;
  throw std::invalid_argument(fmt::format(
      "step {} does not follow step {}: steps must increase, across epochs too. To go back to a "
      "checkpoint, close this logger and make one with resume_step",
      step, *last));
}

}  // namespace

void Runtime::progress(const ProgressUpdate& update) {
  if (!accepts()) return;
  const std::scoped_lock lock(mutex_);
  progress_.update(update, clock().steady());
}

std::optional<Flush> Runtime::step(std::int64_t step, std::optional<Stream> stream) {
  if (!accepts()) return std::nullopt;  // Before the lock too, which a fork may have caught held.
  const std::scoped_lock lock(mutex_);
  if (!accepts()) return std::nullopt;
  check_range(step);
  check_order(step, last_stepped_, false);
  check_order(step, last_named_, true);
  device_.refuse_capture("end a step", stream);
  last_stepped_ = step;
  end_step(step, stream);
  if (!schedule_.flushes(step)) return std::nullopt;
  return flush_and_check(stream);
}

Flush Runtime::flush(std::int64_t step, std::optional<Stream> stream) {
  if (!accepts()) return nothing(step);
  const std::scoped_lock lock(mutex_);
  if (!accepts()) return nothing(step);
  check_range(step);
  check_order(step, last_named_, true);
  device_.refuse_capture("flush", stream);
  end_step(step, stream);
  return flush_and_check(stream);
}

Flush Runtime::flush_only(const MeterState& meter, std::int64_t step,
                          std::optional<Stream> stream) {
  if (!accepts() || meter.muted) return nothing(step);
  const std::scoped_lock lock(mutex_);
  if (!accepts()) return nothing(step);
  check_range(step);
  if (exchange_.uses_nccl()) throw std::logic_error("one meter is flushed alone only on the host");
  device_.refuse_capture("flush", stream);
  last_named_ = std::max(step, last_named_.value_or(0));
  Window window{.step = step};
  window.steps.record(0, step);
  if (meter.options.reduce) window.number = windows_++;
  return submit(std::move(window), {.first = meter.slot, .end = meter.slot + 1, .stream = stream});
}

Flush Runtime::nothing(std::int64_t step) {
  std::promise<std::shared_ptr<const Report>> report;
  report.set_value(std::make_shared<const Report>(Report{.step = step, .partial = true}));
  return Flush(report.get_future());
}

void Runtime::end_step(std::int64_t step, std::optional<Stream> stream) {
  just_raised_ = false;
  if (!closed_) {
    const Seconds now = clock().steady();
    step == last_stepped_ ? progress_.end_step(step, now) : progress_.flush_at(step, now);
  }
  last_named_ = step;
  steps_.record(recorder_.end_tick(stream), step);
}

Flush Runtime::flush_and_check(std::optional<Stream> stream) {
  Flush flush = flush_all(Role::training, stream);
  if (!raises_) return flush;
  const std::optional<Flush> previous = std::exchange(unchecked_, flush);
  if (!previous || previous->report_.get()->alerts.empty()) return flush;
  // The window that has just ended was written before anyone knew, and must not raise again.
  unchecked_.reset();
  just_raised_ = true;
  throw NonFiniteError(previous->report_.get()->alerts);
}

void Runtime::time_window(Role role) {
  const SteadyTime now = std::chrono::steady_clock::now();
  longest_window_ = std::max<Seconds>(longest_window_, now - std::exchange(window_began_, now));
  // Ranks that still train owe their next flush only after a whole window.
  if (role == Role::closing) peer_patience_.extend(longest_window_);
}

Flush Runtime::flush_all(Role role, std::optional<Stream> stream) {
  time_window(role);
  Window window{.step = *last_named_,
                .role = role,
                .steps = std::exchange(steps_, {}),
                .progress = progress_.end_window(clock().steady())};
  // Ranks that meet on demand, and never did, do not meet just to part.
  const bool strangers = backends_.on_demand && windows_ == 0 && role != Role::training;
  if (!strangers) window.number = windows_++;
  return submit(std::move(window), {.end = meters_.size(), .stream = stream});
}

Flush Runtime::submit(Window window, DeviceFlush request) {
  std::size_t limit = host_window_limit;
  if (exchange_.uses_nccl()) {
    limit = nccl_window_limit;
  } else if (device_.used()) {
    limit = std::min(limit, device_.get()->window_limit(request.end - request.first));
  }
  background_.wait_below(limit);

  device_.retry_reserve();
  window.lacked_room = device_.take_losses(request.first, request.end);
  window.time = clock().wall();
  window.rows = meters_.take_rows(request.first, request.end);
  window.histograms = histograms_.take(window.number || window.role != Role::training);
  flush_device(window, request);

  Flush handle(window.report.get_future());
  in_background([this, moved = std::make_shared<Window>(std::move(window))] { finish(*moved); });
  return handle;
}

void Runtime::flush_device(Window& window, DeviceFlush request) {
  Layout layout;
  if (exchange_.uses_nccl() && exchange_.connected()) {
    layout = names_.layout_for_nccl(*window.number);
    const HeaderShare header = header_share(window, peers_.rank(), layout.complete);
    request.nccl = {header.sums, header.maxima, layout.entries, window.rows};
  } else if (!device_.used()) {
    return;
  }
  request.end = std::min(request.end, device_.reserved());
  request.first = std::min(request.first, request.end);
  try {
    device_.attempt([&](Device& device) { window.device = device.flush(request); });
  } catch (const std::logic_error& error) {
    // Only a close that nobody asked for comes here during a capture, and it must go on.
    diagnostics_->warn_once("device", fmt::format("the GPU's values were lost: {}", error.what()));
  }
  window.device_lost = !window.device.rows;
  if (window.device.reduced) watchdog_.watch(window.device, device_.opened());
}

void Runtime::finish(Window& window) {
  try {
    Outcome outcome = exchange_.run(window);
    window.device = {};
    outcome.report.progress = window.progress;
    all_closed_ = outcome.all_closed;
    auto report = publisher_.publish(std::move(outcome), exchange_.job(), !exchange_.connected());
    if (raises_ && !report->alerts.empty()) {
      // The first rank to raise may end the job, so none learns of it before it is written.
      sinks_.drain(sink_timeout());
      if (window.number) exchange_.barrier();
    }
    window.report.set_value(std::move(report));
  } catch (const std::exception& error) {  // Out of memory, most likely.
    ++diagnostics_->dropped;
    diagnostics_->warn_once("window", fmt::format("a window was lost: {}", error.what()));
    all_closed_ = window.role != Role::training;
    window.report.set_value(nothing(window.step).report_.get());
  }
}

}  // namespace rankmeter::detail
