#include "outages/reunion.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rankmeter::detail {
namespace {

/// Ranks that were waiting have written by then, so those that have not are the missing ones.
constexpr Seconds time_to_write{2};

/// A transport that fails at once, again and again, must not be restarted without a pause.
Seconds pause_before_epoch(int failed_epochs) {
  return Seconds(failed_epochs <= 2 ? 0 : std::min(std::exp2(failed_epochs - 5), 60.0));
}

}  // namespace

void Reunion::update(const Turn* turn) {
  const Lock lock(mutex_);
  for (auto& [rank, absence] : post_.receive<Absence>(Topic::absence)) {
    admit(rank, std::move(absence));
  }
  if (!post_.receive<std::int64_t>(Topic::catching_up).empty()) {
    post_.announce([](Bulletin& bulletin) { ++bulletin.catching_up; });
  }
  if (absent_.empty()) return;

  const Seconds waited = steady_now() - ended_at_;
  const bool all_back = std::ssize(absent_) == size_;
  const Bulletin bulletin = post_.bulletin();
  const bool letters_come = steady_now() - heard_at_ < time_to_write / 4;
  if (all_back || (waited >= time_to_write && !letters_come)) name_the_lost();
  if (!all_back || bulletin.for_good || waited < pause_before_epoch(epochs_)) return;
  if (turn == nullptr && !post_.is_live()) return;
  open_epoch(turn);
}

void Reunion::open_unasked() {
  const Lock lock(mutex_);
  if (!absent_.empty()) name_the_lost();
  open_epoch(nullptr);
}

void Reunion::open_epoch(const Turn* turn) {
  absent_.clear();
  post_.announce([&](Bulletin& next) {
    ++next.epoch;
    next.ended = false;
    if (turn != nullptr) next.enter_after = turn->id().step;
  });
}

void Reunion::admit(int rank, Absence absence) {
  const bool gone = absence.role != Role::training;
  if (absence.epoch != post_.bulletin().epoch && !gone) return;
  if (gone) gone_.insert(rank);
  if (absent_.empty()) {
    first_absent_ = rank;
    ended_at_ = steady_now();
    named_ = false;
    if (epochs_++ == 0) began_ = ended_at_;
  }
  const bool left_first = absence.role == Role::leaving && rank == first_absent_;
  post_.announce([&](Bulletin& bulletin) {
    bulletin.ended = true;
    bulletin.for_good |= gone;
    if (left_first) bulletin.leaver = rank;
  });
  if (!absent_.emplace(rank, std::move(absence)).second) return;
  last_absent_ = rank;
  heard_at_ = steady_now();
}

std::vector<int> Reunion::culprits() const {
  // No other rank can write, so silence tells nothing.
  if (post_.has_none() && absent_.at(first_absent_).role != Role::leaving) return {};
  if (post_.has_none()) return {first_absent_};
  std::vector<int> missing;
  std::vector<int> leavers;
  std::vector<int> late;
  for (int rank = 0; rank < size_; ++rank) {
    const auto found = absent_.find(rank);
    if (found == absent_.end()) {
      missing.push_back(rank);
    } else if (found->second.role == Role::leaving) {
      leavers.push_back(rank);
    } else if (found->second.late) {
      late.push_back(rank);
    }
  }
  // The others may be missing because they wait for a leaver. But when a rank dies, the trainer's
  // own collective throws on all others, and they leave because of it.
  const Absence& first = absent_.at(first_absent_);
  if (first.role == Role::leaving &&
      (missing.empty() || (!first.broke && leavers.size() <= missing.size()))) {
    return missing.empty() ? std::vector{first_absent_} : leavers;
  }
  if (!missing.empty()) return missing;
  // If the first one had not waited long, its transport failed, and the others only came upon that.
  if (first.late) return {first_absent_};
  return late.empty() ? std::vector{last_absent_} : late;
}

void Reunion::name_the_lost() {
  // Ranks that have closed before the primary have left their values with it, so none is lacking.
  const bool all_others_are_gone = std::ssize(gone_) - (gone_.contains(0) ? 1 : 0) == size_ - 1;
  if (all_others_are_gone && post_.bulletin().alone_until == 0) return;
  if (std::exchange(named_, true)) return;
  std::vector<int> ranks = culprits();
  // An epoch that fails while all ranks are there adds nothing to what was told.
  const bool is_news = !lost_ || (std::ssize(absent_) < size_ && ranks != lost_);
  if (!is_news) return;
  lost_ = ranks;
  const Absence& first = absent_.at(first_absent_);
  const auto witness = std::ranges::find_if(
      absent_, [](const auto& absent) { return !absent.second.reason.empty(); });
  const auto culprit = ranks.empty() ? absent_.end() : absent_.find(ranks.front());
  news_.push_back({.step = first.step,
                   .ranks = std::move(ranks),
                   .left = culprit != absent_.end() && culprit->second.role == Role::leaving,
                   .reason = witness != absent_.end() ? witness->second.reason : "",
                   .note = culprit != absent_.end() ? culprit->second.note : ""});
}

void Reunion::end_outage(const Turn& turn) {
  const Lock lock(mutex_);
  if (!lost_) return;
  const SteadyTime now = steady_now();
  news_.push_back({.over = true,
                   .at_close = turn.role != Role::training,
                   .step = turn.step,
                   .ranks = *std::exchange(lost_, std::nullopt),
                   .lasted = now - began_});
  epochs_ = absent_.empty() ? 0 : 1;  // The next outage may have begun meanwhile.
  began_ = now;
  named_ = false;
}

std::vector<int> Reunion::gone() {
  const Lock lock(mutex_);
  return {gone_.begin(), gone_.end()};
}

std::vector<OutageNews> Reunion::take_news(bool last) {
  const Lock lock(mutex_);
  if (last && !absent_.empty()) name_the_lost();
  return std::exchange(news_, {});
}

}  // namespace rankmeter::detail
