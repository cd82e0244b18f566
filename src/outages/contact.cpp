#include "outages/contact.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace rankmeter::detail {
namespace {

using namespace std::chrono_literals;

/// A rank that has waited this long for the others asks whether they are still there.
constexpr Seconds long_wait = 500ms;
/// What a close gives ranks that are on their way back.
constexpr Seconds last_chance = 2s;
/// A letter may be lost with a link, and the primary needs every rank's.
constexpr Seconds reminder_period = 10s;
constexpr Seconds progress_period = 200ms;

bool has_ended(std::uint64_t epoch, const Bulletin& bulletin) {
  return bulletin.epoch > epoch || (bulletin.epoch == epoch && bulletin.ended);
}

}  // namespace

Contact::Contact(Parts parts) : parts_(std::move(parts)), turn_began_(parts_.limit.now()) {
  parts_.limit.set_lookout([this](Seconds waited) { return is_called_off(waited); });
}

void Contact::meet() {
  if (met_) return;
  parts_.peers.barrier();
  open_post();
  state_ = State::together;
  parts_.hosts.gather(parts_.peers);
}

void Contact::open_post() {
  met_ = true;
  parts_.post.open(parts_.peers.open_mailbox());
}

bool Contact::admits(const Turn& turn, bool has_values) {
  turn_ = turn;
  thread_ = std::this_thread::get_id();
  looked_at_ = steady_now();
  longest_blackout_ = {};
  const SteadyTime now = parts_.limit.now();
  const Seconds since_last = now - std::exchange(turn_began_, now);

  if (state_ == State::together || state_ == State::returning) {
    // The others began to wait after this rank's last window began. So only after a long time can
    // they have given up, and only then is it worth asking.
    if (since_last >= 0.9 * parts_.limit.timeout()) parts_.post.refresh(long_wait);
    if (has_ended(epoch_, latest_bulletin())) {
      give_up(called_off, turn.role == Role::leaving ? turn.role : Role::training);
    }
  }
  if (state_ == State::apart) {
    if (!parts_.threaded) parts_.post.refresh(long_wait);
    attend();
    if (turn.role == Role::closing) linger();
  }
  const bool is_behind = state_ == State::returning && turn.since < frontier_;
  // Old values must not enter the others' window. The close goes on with an empty one.
  if (is_behind && has_values) turn_.role = Role::training;
  if (state_ == State::returning && (!is_behind || turn_.role != Role::training)) {
    // The alerts of the outage must be with the primary before any rank raises or closes.
    if (parts_.peers.rank() != 0) parts_.post.settle(2 * long_wait);
    state_ = State::together;
  }
  return state_ == State::together || state_ == State::unmet;
}

void Contact::linger() {
  // A NaN that is held back would otherwise be raised by its own rank alone.
  const SteadyTime deadline =
      after(parts_.raises ? std::max(parts_.limit.timeout(), 5 * last_chance) : last_chance);
  while (state_ == State::apart && may_rejoin() && steady_now() < deadline) {
    std::this_thread::sleep_for(20ms);
    parts_.threaded ? parts_.post.listen() : parts_.post.refresh(long_wait);
    attend();
  }
}

void Contact::succeed() {
  ended_ = turn_.id();
  if (!connected_.exchange(true) && parts_.peers.rank() == 0) {
    parts_.reunion.end_outage(turn_);
  }
}

void Contact::end_alone() {
  ended_ = turn_.id();
  if (state_ == State::gone) return;
  if (turn_.role != Role::training) {
    report_absence(turn_.role);
    state_ = State::gone;
  } else if (state_ == State::returning && steady_now() - wrote_at_ >= progress_period) {
    wrote_at_ = steady_now();
    parts_.post.send(Topic::catching_up, turn_.step);
    parts_.post.listen();
  } else if (state_ == State::apart && steady_now() - wrote_at_ >= reminder_period &&
             may_rejoin() && !parts_.post.has_backlog()) {
    report_absence(Role::training);
  }
  if (!parts_.threaded) parts_.post.refresh(long_wait);
}

void Contact::fail(std::string_view reason) {
  // A primary that was the first to give up is not the late rank, unless it was itself stopped. So
  // it will not have all ranks' values by mail either.
  const bool told = has_ended(epoch_, parts_.post.bulletin());
  give_up(reason, turn_.role);
  const bool was_stopped = longest_blackout_ >= parts_.limit.timeout() / 2;
  if (!told && !was_stopped && parts_.peers.rank() == 0) stop_waiting();
}

void Contact::part_quietly() {
  connected_ = false;
  state_ = State::gone;
}

void Contact::give_up(std::string_view reason, Role role) {
  if (connected_.exchange(false)) {
    lost_epoch_ = epoch_;
    warn_of_loss(reason);
  }
  const Seconds half = parts_.limit.timeout() / 2;
  absence_ = {.late = parts_.limit.now() - turn_began_ < half || longest_blackout_ >= half,
              .broke = reason != called_off && !parts_.peers.is_unfinished(),
              .reason = std::string(reason == called_off ? "" : reason),
              // One that leaves was most likely in the step after its last.
              .note = parts_.note_in(turn_.step + (role == Role::leaving ? 1 : 0))};
  if (absence_.note.empty()) absence_.note = parts_.note_in(turn_.step);
  report_absence(role);
  parts_.on_loss();  // After the letter, since it may wait for the device.
  state_ = role == Role::training ? State::apart : State::gone;
}

void Contact::report_absence(Role role) {
  absence_.epoch = epoch_;
  absence_.step = turn_.step;
  absence_.role = role;
  wrote_at_ = steady_now();
  parts_.post.send(Topic::absence, absence_);
  if (parts_.peers.rank() == 0) parts_.reunion.update(&turn_);
}

void Contact::expect_to_lose(int rank) {
  if (leaving_rank_) return;
  leaving_rank_ = rank;
  // That rank answers for `exit_grace` at most, so nobody need wait a whole timeout for it.
  parts_.limit.end_in(exit_grace + 1s);
}

void Contact::warn_of_loss(std::string_view reason) const {
  std::string cause =
      "Most likely a rank has died or is stuck, or not every rank calls step, flush and close "
      "alike (as with `if rank == 0: flush`)";
  if (turn_.role == Role::leaving) {
    cause = "This rank is leaving without a call to close, by an exception or at exit";
  } else if (const int leaver = leaving_rank_.value_or(parts_.post.bulletin().leaver);
             leaver >= 0) {
    cause = fmt::format("Rank {} ({}) left without a call to close, by an exception or at exit",
                        leaver, parts_.hosts.describe(leaver));
  }
  const bool for_good = parts_.post.has_none() && !meets_unaided();
  parts_.diagnostics.warn(fmt::format(
      "lost contact with the other ranks: at step {}, {}. {}. {}, {}", turn_.step, reason, cause,
      for_good ? "For the rest of the run" : "Until all ranks are back",
      parts_.peers.rank() == 0 ? "reports that lack their values are marked partial"
                               : "this rank's reports are partial, and it prints its own alerts"));
}

bool Contact::may_rejoin() const {
  if (state_ == State::gone || leaving_rank_ || parts_.limit.ended()) return false;
  if (!met_) return parts_.peers.is_unfinished();
  if (meets_unaided()) return true;
  const Bulletin bulletin = parts_.post.bulletin();
  return parts_.post.is_open() && !bulletin.for_good && !bulletin.closed;
}

bool Contact::meets_unaided() const {
  const Communicator* communicator = parts_.peers.communicator();
  return turn_.role != Role::leaving && communicator != nullptr && communicator->meets_unaided();
}

bool Contact::primary_waits() const {
  return parts_.post.is_open() && parts_.post.bulletin().alone_until <= lost_epoch_;
}

void Contact::stop_waiting() {
  parts_.post.announce([this](Bulletin& bulletin) { bulletin.alone_until = epoch_ + 1; });
}

bool Contact::listen_for_return() {
  if (state_ != State::apart || !parts_.threaded) return false;
  if (!parts_.post.is_open()) return parts_.peers.is_unfinished();
  const Bulletin bulletin = parts_.post.bulletin();
  if (!bulletin.for_good || bulletin.alone_until == 0) parts_.post.listen();
  return bulletin.epoch > epoch_;
}

void Contact::attend() {
  if (state_ != State::apart || !may_rejoin()) return;
  if (!met_) {  // There is no mailbox yet, so the first collective must end after all.
    if (!parts_.peers.resume()) return;
    open_post();
    report_absence(Role::training);
  }
  if (meets_unaided()) {
    if (parts_.peers.rank() == 0) parts_.reunion.open_unasked();
    return enter(epoch_ + 1);
  }
  const Bulletin bulletin = latest_bulletin();
  if (bulletin.epoch <= epoch_) return;
  if (bulletin.ended) {
    epoch_ = bulletin.epoch;
    report_absence(Role::training);
  } else if (parts_.threaded || turn_.step > bulletin.enter_after || turn_.role != Role::training) {
    enter(bulletin.epoch);
  }
}

void Contact::enter(std::uint64_t epoch) {
  Peers& peers = parts_.peers;
  epoch_ = epoch;
  turn_began_ = parts_.limit.now();
  try {
    peers.restart(epoch);
    parts_.on_return();
    const auto step = static_cast<double>(ended_.step);
    const std::vector<double> most =
        peers.all_reduce({.maxima = {step, parts_.hosts.gathered() ? 0.0 : 1.0}}).maxima;
    const double repeat = step == most[0] ? static_cast<double>(ended_.repeat) : 0;
    frontier_ = {static_cast<std::int64_t>(most[0]),
                 static_cast<std::int64_t>(peers.all_reduce({.maxima = {repeat}}).maxima[0])};
    if (most[1] > 0) parts_.hosts.gather(peers);
    state_ = State::returning;
  } catch (const TransportError& error) {
    give_up(error.what(), Role::training);
    if (parts_.post.has_none() && !may_rejoin()) {
      parts_.diagnostics.warn(fmt::format(
          "the ranks could not meet again, so this one goes on alone for the rest of the run: {}",
          error.what()));
    }
  }
}

Bulletin Contact::latest_bulletin() {
  const bool ends_windows = thread_ == std::this_thread::get_id();
  if (parts_.peers.rank() == 0) parts_.reunion.update(ends_windows ? &turn_ : nullptr);
  return parts_.post.bulletin();
}

bool Contact::is_called_off(Seconds waited) {
  if (!parts_.post.is_open()) return false;
  if (thread_ == std::this_thread::get_id()) {
    const SteadyTime now = steady_now();
    longest_blackout_ = std::max<Seconds>(longest_blackout_, now - std::exchange(looked_at_, now));
    if (!parts_.threaded) parts_.post.refresh(long_wait);
  }
  if (waited >= long_wait || !connected_) parts_.post.listen();
  const Bulletin bulletin = latest_bulletin();
  if (catching_up_.exchange(bulletin.catching_up) != bulletin.catching_up) parts_.limit.renew();
  return has_ended(epoch_, bulletin) || bulletin.closed;
}

}  // namespace rankmeter::detail
