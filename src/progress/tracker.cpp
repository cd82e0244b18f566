#include "progress/tracker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace rankmeter::detail {
namespace {

template <typename Number>
void check_at_least(std::string_view name, std::optional<Number> value, int least) {
  if (value && !(*value >= least && std::isfinite(static_cast<double>(*value)))) {
    throw std::invalid_argument(
        fmt::format("progress: {} is {}, but must be finite and {} or more", name, *value, least));
  }
}

}  // namespace

void ProgressTracker::Span::add(const Span& other) {
  steps += other.steps;
  seconds += other.seconds;
}

std::optional<double> ProgressTracker::Span::mean() const {
  return steps > 0 && seconds > 0 ? std::optional(seconds / steps) : std::nullopt;
}

void ProgressTracker::Throughput::add(const Span& span) {
  if (!each_step_) return;
  amount_ += *each_step_ * span.steps;
  seconds_ += span.seconds;
}

std::optional<double> ProgressTracker::Throughput::take(std::optional<double> step_seconds) {
  const double amount = std::exchange(amount_, 0);
  const double seconds = std::exchange(seconds_, 0);
  if (seconds > 0) return amount / seconds;
  return each_step_ && step_seconds ? std::optional(*each_step_ / *step_seconds) : std::nullopt;
}

ProgressTracker::ProgressTracker(const Options& options, const StepCounting& counting, Seconds now,
                                 PeakFlops peak_flops)
    : total_steps_(options.total_steps),
      first_step_(counting.first_step),
      rolling_steps_(counting.rolling_steps),
      start_(now),
      epochs_(counting, now),
      peak_flops_(std::move(peak_flops)),
      mark_(now),
      step_(options.resume_step) {
  assert(rolling_steps_ > 0);
}

void ProgressTracker::update(const ProgressUpdate& update, Seconds now) {
  check_at_least("epoch", update.epoch, 0);
  check_at_least("samples", update.samples, 0);
  check_at_least("flops", update.flops, 0);
  check_at_least("epoch_step", update.epoch_step, 1);
  check_at_least("batches", update.batches, 0);
  check_at_least("validation_every", update.validation_every, 1);
  check_at_least("validation_batches", update.validation_batches, 0);

  epochs_.update(update, now);
  if (update.samples) samples_.set(*update.samples);
  if (update.flops) flops_.set(*update.flops);
  if (update.batches) batches_ = update.batches;
  if (update.validation_every) validation_every_ = update.validation_every;
  if (update.validation_batches) validation_batches_ = update.validation_batches;
  if (update.paused) advance(now, std::exchange(paused_, *update.paused));
}

void ProgressTracker::advance(Seconds now, bool paused) {
  const double seconds = (now - std::exchange(mark_, now)).count();
  (paused ? open_pause_seconds_ : open_step_seconds_) += seconds;
  if (paused) paused_seconds_ += seconds;
}

void ProgressTracker::end_step(std::int64_t step, Seconds now) {
  if (step == step_) return;
  // A single flush before the first `step` was a validation, so the start-up is only now.
  if (!std::exchange(stepped_, true) && lifetime_.steps == 0) warm_ = false;
  count_up_to(step, now);
}

void ProgressTracker::flush_at(std::int64_t step, Seconds now) {
  if (step != step_.value_or(0)) count_up_to(step, now);
}

void ProgressTracker::count_up_to(std::int64_t step, Seconds now) {
  advance(now, std::exchange(paused_, false));
  if (const auto seconds = validation_seconds()) {
    ++validations_;
    validations_seconds_ += *seconds;
  }
  open_pause_seconds_ = 0;

  // Without a checkpoint's step, nothing says how many steps the first call stands for.
  const bool follows = step_ && step > *step_ && (*step_ >= 0 || step <= 0);
  const std::int64_t steps = follows ? step - *step_ : 1;
  const Span span{static_cast<double>(steps), std::exchange(open_step_seconds_, 0)};
  training_seconds_ += span.seconds;
  if (std::exchange(warm_, true)) {
    record(span);
  } else if (steps > 1) {
    start_up_ = span;
  }
  step_ = step;
  window_steps_ += steps;
  epochs_.end_step(step, steps, now);
}

void ProgressTracker::record(const Span& span) {
  lifetime_.add(span);
  window_.add(span);
  samples_.add(span);
  flops_.add(span);
  recent_.push_back(span);
  recent_steps_ += span.steps;
  while (recent_steps_ - recent_.front().steps >= static_cast<double>(rolling_steps_)) {
    recent_steps_ -= recent_.front().steps;
    recent_.pop_front();
  }
}

std::optional<double> ProgressTracker::validation_seconds() const {
  const auto step_seconds = lifetime_.mean();
  if (!step_seconds || open_pause_seconds_ < *step_seconds) return std::nullopt;
  return open_pause_seconds_;
}

std::optional<double> ProgressTracker::eta(std::optional<double> step_seconds) const {
  if (!total_steps_ || !step_) return std::nullopt;
  const double remaining = static_cast<double>(*total_steps_) - static_cast<double>(*step_) -
                           static_cast<double>(1 - first_step_);
  if (remaining <= 0) return 0;
  if (!step_seconds) return std::nullopt;

  const auto open = validation_seconds();
  const int timed = validations_ + (open ? 1 : 0);
  const double timed_seconds = validations_seconds_ + open.value_or(0);
  // Until one was timed, a validation batch is taken to cost as much as a step.
  const double each = timed > 0
                          ? timed_seconds / timed
                          : static_cast<double>(validation_batches_.value_or(0)) * *step_seconds;
  double to_come = 1;  // The one at the end.
  if (validation_every_) {
    to_come = remaining / static_cast<double>(*validation_every_);
  } else if (timed > 0) {
    to_come = remaining * timed / lifetime_.steps;
  }
  return remaining * *step_seconds + to_come * each;
}

Progress ProgressTracker::end_window(Seconds now) {
  advance(now, true);
  const Span window = std::exchange(window_, {});
  const bool starting = lifetime_.steps == 0;
  Span rolling = starting ? start_up_ : Span{};
  for (const Span& span : recent_) rolling.add(span);

  Progress progress{.total_steps = total_steps_, .elapsed_seconds = (now - start_).count()};
  progress.steps = std::exchange(window_steps_, 0);
  progress.batches = batches_;
  progress.paused_seconds = paused_seconds_;
  progress.step_seconds = (starting && progress.steps > 0 ? start_up_ : window).mean();
  if (progress.step_seconds) progress.steps_per_second = 1 / *progress.step_seconds;
  const std::optional<double> stand_in = starting ? progress.step_seconds : std::nullopt;
  progress.samples_per_second = samples_.take(stand_in);
  if (const auto flops = flops_.take(stand_in); flops && peak_flops_) {
    if (const auto peak = peak_flops_()) progress.mfu = *flops / *peak;
  }
  progress.mean_step_seconds = (starting ? start_up_ : lifetime_).mean();
  progress.eta_seconds = eta(progress.mean_step_seconds);
  progress.rolling_steps = std::llround(std::min(rolling.steps, 1e18));
  progress.rolling_step_seconds = rolling.mean();
  progress.rolling_eta_seconds = eta(progress.rolling_step_seconds);
  epochs_.describe(progress);
  return progress;
}

}  // namespace rankmeter::detail
