#include "runtime/watch.hpp"

#include <fmt/format.h>

#include <memory>
#include <thread>
#include <utility>

#include "incidents/wording.hpp"

namespace rankmeter::detail {
namespace {

using namespace std::chrono_literals;

constexpr Seconds period = 100ms;
/// A primary that has not collected a letter by then is silent.
constexpr Seconds time_to_collect = 3s;
constexpr Seconds time_for_frames = 500ms;

}  // namespace

Watch::Watch(Parts parts, const Options& options)
    : parts_(std::move(parts)),
      stalls_({parts_.peers.rank(), parts_.post, parts_.hosts, parts_.diagnostics,
               std::bind_front(&Watch::locate, this)},
              options, parts_.backends.clock.stalls()),
      roll_call_(parts_.post, parts_.reunion, parts_.peers.size(), parts_.hosts) {}

void Watch::start() {
  running_ = true;
  thread_.push([this] { run(); });
}

void Watch::run() {
  while (running_) {
    const bool aborts = aborting_;
    if (const auto failure = failure_of([&] { look(aborts); })) {
      parts_.diagnostics.warn_once("watch", fmt::format("an incident was lost: {}", *failure));
    }
    if (aborts) {
      if (parts_.post.is_live()) parts_.post.settle(1s);
      parts_.outlets.drain_files(1s);
      if (parts_.peers.rank() != 0) std::this_thread::sleep_for(3 * period);  // For its disk.
      aborting_ = false;
    }
    parts_.post.await_news(after(period));
  }
}

void Watch::stop() {
  running_ = false;
  parts_.post.wake();
  thread_.stop();
  frame_reader_.stop(after(time_for_frames));
}

void Watch::finish(Seconds time_for_mail) {
  stop();
  Post& post = parts_.post;
  const bool primary = parts_.peers.rank() == 0;
  if (primary && post.bulletin().ended) post.refresh(time_for_mail);
  look(true);
  if (primary && post.bulletin().ended) post.announce([](Bulletin& last) { last.closed = true; });
  post.settle(time_for_mail);
  for (const std::string& text : post.unheard({})) parts_.diagnostics.warn(text);
  parts_.diagnostics.dropped += post.unheard_values();
}

void Watch::before_abort() {
  aborting_ = true;
  const SteadyTime deadline = after(3s);
  while (running_ && aborting_ && steady_now() < deadline) std::this_thread::sleep_for(5ms);
}

void Watch::look(bool last) {
  parts_.last_words.gather();
  parts_.last_words.speak(last ? Seconds::zero() : LastWords::patience);
  const Seconds gap = steady_now() - looked_at_;
  if (gap > 10 * period) stalls_.excuse(gap);
  stalls_.look({.steps = parts_.trail.steps(),
                .trainer_called = parts_.life.take_trainer_called(),
                .others_called = parts_.life.take_others_called(),
                .paused = paused_,
                .closing = last || !parts_.life.active()},
               parts_.backends.clock.stalls());
  looked_at_ = steady_now();
  if (parts_.peers.rank() == 0) read_mail(last);
  if (parts_.post.is_live()) {
    for (const std::string& text : parts_.post.unheard(time_to_collect)) {
      parts_.diagnostics.warn(text);
    }
  }
  if (!last) parts_.attend();
}

void Watch::read_mail(bool last) {
  Outlets& outlets = parts_.outlets;
  outlets.tell(parts_.last_words.hear());
  const SteadyTime now = parts_.backends.clock.stalls();
  const bool all_have_closed =
      last && parts_.life.state() == LifeCycle::State::closed && !parts_.post.bulletin().ended;
  std::optional<Incident> stall =
      all_have_closed ? roll_call_.end_stall(now) : roll_call_.update(now);
  if (stall) outlets.tell(std::move(*stall));
  parts_.deposits.update();
  parts_.reunion.update();
  for (const OutageNews& news : parts_.reunion.take_news(last)) {
    outlets.tell(to_incident(news, parts_.hosts));
  }
}

Position Watch::locate(bool with_frames) {
  Circumstances present = parts_.trail.present();
  const OpenTimers::Place place = parts_.timers.place();
  Position position{.step = present.step,
                    .timer = place.innermost ? parts_.meters.at(*place.innermost).name : "",
                    .progress = place.progress,
                    .note = std::move(present.note)};
  if (!with_frames) return position;
  position.gpu_busy = parts_.recorder.device_busy();
  if (!parts_.backends.frames_of) return position;

  const auto answered = [&](Seconds time) {
    return frames_.wait_for(time) == std::future_status::ready;
  };
  if (!frames_.valid() || answered({})) {
    auto answer = std::make_shared<std::promise<Frames>>();
    frames_ = answer->get_future();
    frame_reader_.push([answer, read = parts_.backends.frames_of, thread = parts_.trail.trainer()] {
      Frames frames;
      failure_of([&] { frames = read(thread); });
      answer->set_value(std::move(frames));
    });
  }
  position.frames = answered(time_for_frames) ? frames_.get() : Frames{.own = holding_the_gil};
  return position;
}

}  // namespace rankmeter::detail
