#include "incidents/roll_call.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace rankmeter::detail {
namespace {

using State = Position::State;

constexpr std::size_t max_places = 1024;

}  // namespace

std::optional<Incident> RollCall::update(SteadyTime now) {
  read_letters(now);
  if (stall_ && is_over()) return end_stall(now);
  if (stall_ && stall_->told) return std::nullopt;

  if (called_at_) {
    for (const int rank : reunion_.gone()) positions_[rank] = {.state = State::closing};
  }
  const std::optional<Seconds> limit = shortest_limit();
  const bool all_answered = std::ssize(positions_) == (post_.is_live() ? size_ : 1);
  if (called_at_ && !all_answered &&
      (now - *called_at_ < time_to_answer || now - answered_at_ < time_between_answers)) {
    return std::nullopt;
  }
  if (!limit) {
    called_at_.reset();
    return std::nullopt;
  }
  // A rank that was at work may have died since, and would then never write again.
  if (!called_at_ || now - *called_at_ >= std::max(*limit / 2, 2 * time_to_answer)) {
    call(now);
    return std::nullopt;
  }
  return someone_is_at_work() ? std::nullopt : pass_verdict(*limit, now);
}

void RollCall::read_letters(SteadyTime now) {
  for (auto& [rank, letter] : post_.receive<PositionLetter>(Topic::position)) {
    if (stall_) {
      const auto stood = stall_->steps.find(rank);
      stall_->some_went_on |= stood != stall_->steps.end() && letter.position.step > stood->second;
    }
    // One that has just gone on is ahead of the others' answers, but most likely not of them.
    const auto known = positions_.find(rank);
    if (known != positions_.end() && known->second.state == State::active &&
        letter.position.state == State::active)
      continue;
    if (letter.roll_call == number_ || letter.position.state == State::stuck || !called_at_) {
      if (positions_.insert_or_assign(rank, std::move(letter.position)).second) answered_at_ = now;
    }
  }
}

void RollCall::call(SteadyTime now) {
  called_at_ = now;
  rounds_at_call_ = post_.rounds_made();
  positions_.clear();
  post_.announce([this](Bulletin& bulletin) { number_ = ++bulletin.roll_call; });
}

std::optional<Seconds> RollCall::shortest_limit() const {
  std::optional<Seconds> shortest;
  for (const auto& [rank, position] : positions_) {
    const Seconds limit(position.limit_seconds);
    if (position.state == State::stuck) shortest = std::min(limit, shortest.value_or(limit));
  }
  return shortest;
}

// The others may well wait for one that validates or saves. They do not for one that is steps
// ahead.
bool RollCall::someone_is_at_work() const {
  std::int64_t stuck_at = 0;
  for (const auto& [rank, position] : positions_) {
    if (position.state == State::stuck) stuck_at = std::max(stuck_at, position.step);
  }
  return std::ranges::any_of(positions_, [&](const auto& entry) {
    return entry.second.state == State::active && entry.second.step <= stuck_at + 1;
  });
}

std::optional<Incident> RollCall::pass_verdict(Seconds limit, SteadyTime now) {
  const SteadyTime began = stall_ ? stall_->began : after(-limit, now);
  // In Python the mail needs the GIL, which this rank's own trainer may hold.
  const bool were_asked = positions_.size() > 1 || !positions_.contains(0) ||
                          (post_.is_live() && post_.rounds_made() > rounds_at_call_ + 1);
  const int size = were_asked ? size_ : 1;
  Stall stall{.verdict = judge(positions_, size, (stall_ ? now - began : limit).count(), hosts_),
              .began = began};
  for (const auto& [rank, position] : positions_) {
    if (position.state == State::stuck) stall.steps[rank] = position.step;
  }
  // What always takes long, as a checkpoint may, is told again only if it takes far longer.
  const auto known = longest_.find(stall.verdict.place);
  stall.told = known == longest_.end() || now - began > 2 * known->second + time_to_answer;
  if (size < size_) {
    stall.verdict.incident.message += ". The other ranks cannot be asked, so each prints its own";
    // The primary may only be waiting for one of them.
    if (!post_.is_live()) {
      stall.verdict.incident.ranks.clear();
      stall.verdict.incident.host.clear();
    }
  }
  stall_ = std::move(stall);
  return stall_->told ? std::optional(stall_->verdict.incident) : std::nullopt;
}

bool RollCall::is_over() const {
  return stall_->some_went_on &&
         std::ranges::none_of(stall_->verdict.incident.ranks, [&](int rank) {
           const auto found = positions_.find(rank);
           return found != positions_.end() && found->second.state == State::stuck;
         });
}

std::optional<Incident> RollCall::end_stall(SteadyTime now) {
  if (!stall_) return std::nullopt;
  const Stall stall = *std::exchange(stall_, std::nullopt);
  const Seconds lasted = now - stall.began;
  positions_.clear();
  called_at_.reset();
  if (!stall.verdict.place.empty() && longest_.size() < max_places) {
    Seconds& longest = longest_[stall.verdict.place];
    longest = std::max(longest, lasted);
  }
  if (!stall.told) return std::nullopt;
  Incident incident = stall.verdict.incident;
  incident.kind = "recovered";
  incident.message = fmt::format("the job goes on again, after a stall of {:.0f} s at step {}",
                                 lasted.count(), incident.step);
  return incident;
}

}  // namespace rankmeter::detail
