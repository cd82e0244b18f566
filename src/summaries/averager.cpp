#include "summaries/averager.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace rankmeter::detail {
namespace {

constexpr Seconds meeting_period{0.5};
constexpr Seconds check_period{0.05};
constexpr double closed = 0x1p53;
constexpr std::size_t max_outbox_points = 1 << 21;

}  // namespace

Averager::Averager(std::shared_ptr<Communicator> communicator, std::vector<std::string> hosts,
                   Seconds patience, std::shared_ptr<Diagnostics> diagnostics)
    : hosts_(std::move(hosts)),
      diagnostics_(std::move(diagnostics)),
      peers_(std::move(communicator), limit_),
      table_(peers_.size(), patience) {}

void Averager::start() {
  worker_.push([self = shared_from_this()] { self->run(); });
}

bool Averager::add(const ScalarPoint& point) {
  PointKey key = repeats_.key_of(point);
  {
    const Lock lock(mutex_);
    const Tally tally(point, peers_.rank(), static_cast<std::int64_t>(own_flushes_));
    if (peers_.rank() == 0) {
      table_.add(key, tally, steady_now());
      return true;
    }
    if (common_flushes_ == closed) return false;
    if (outbox_.size() < max_outbox_points) {
      outbox_[std::move(key)].merge(tally);
      return true;
    }
  }
  diagnostics_->warn_once("outbox",
                          "the other ranks do not answer, so the means of a "
                          "SummaryWriter lack this rank until they do");
  return false;
}

void Averager::mark_flush() {
  const Lock lock(mutex_);
  own_flushes_ = std::min(own_flushes_ + 1, closed);
}

MeanTable::Settled Averager::take() {
  const Lock lock(mutex_);
  // What is added after the close is settled at once too.
  MeanTable::Settled settled =
      table_.take(common_flushes_ == closed ? 2 * closed : common_flushes_, steady_now());
  for (Alert& alert : settled.alerts) {
    alert.host = hosts_.at(static_cast<std::size_t>(alert.rank));
    alert.world_size = peers_.size();
  }
  return settled;
}

void Averager::await_flush(Seconds timeout, const WaitCheck& interrupted) {
  double flushes = 0;
  {
    const Lock lock(mutex_);
    flushes = own_flushes_;
    if (common_flushes_ + 1 < flushes) return;
  }
  await(flushes, timeout, interrupted);
}

void Averager::close(Seconds timeout, const WaitCheck& interrupted) {
  {
    const Lock lock(mutex_);
    own_flushes_ = closed;
  }
  if (!await(closed, timeout, interrupted)) {
    end("not all of them closed it in time");
    limit_.end_in(Seconds::zero());
  }
  worker_.stop(after(exit_grace));
}

bool Averager::await(double flushes, Seconds timeout, const WaitCheck& interrupted) {
  const SteadyTime deadline = after(timeout);
  const Lock lock(mutex_);
  awaited_flushes_ = flushes;
  changed_.notify_all();
  while (common_flushes_ < flushes && steady_now() < deadline) {
    changed_.wait(mutex_, after(check_period));
    const Unlock unlocked(mutex_);
    if (interrupted && interrupted()) break;
  }
  awaited_flushes_ = 0;
  return common_flushes_ >= flushes;
}

void Averager::run() {
  try {
    while (meet()) {
    }
  } catch (const std::exception& error) {
    end(error.what());
  }
  peers_.release();
}

bool Averager::meet() {
  Tallies own;
  double flushes = 0;
  {
    const Lock lock(mutex_);
    const SteadyTime due = after(meeting_period);
    while (awaited_flushes_ <= common_flushes_ && common_flushes_ != closed &&
           changed_.wait(mutex_, due)) {
    }
    if (common_flushes_ == closed) return false;
    own.swap(outbox_);
    flushes = own_flushes_;
  }
  const Reduction header = peers_.all_reduce({.maxima = {-flushes, own.empty() ? 0.0 : 1.0}});
  const Tallies merged = header.maxima[1] > 0 ? merge_over_ranks(peers_, own) : Tallies();

  const Lock lock(mutex_);
  if (peers_.rank() == 0) {
    const SteadyTime now = steady_now();
    for (const auto& [key, tally] : merged) table_.add(key, tally, now);
  }
  common_flushes_ = std::max(common_flushes_, -header.maxima[0]);
  changed_.notify_all();
  return common_flushes_ != closed;
}

void Averager::end(std::string_view failure) {
  {
    const Lock lock(mutex_);
    if (std::exchange(common_flushes_, closed) == closed) return;
    changed_.notify_all();
  }
  if (peers_.rank() != 0) return;
  diagnostics_->warn(
      fmt::format("a SummaryWriter has lost the other ranks ({}), so its means lack what they "
                  "write from now on",
                  failure));
}

}  // namespace rankmeter::detail
