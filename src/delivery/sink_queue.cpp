#include "delivery/sink_queue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <deque>
#include <map>
#include <utility>

#include "base/locks.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "incidents/origins.hpp"

namespace rankmeter::detail {
namespace {

using namespace std::chrono_literals;

// Calls that come this close together share one write, and writes one sync.
constexpr Seconds flush_delay = 100ms;
constexpr Seconds sync_delay = 1500ms;

}  // namespace

class SinkQueue::State {
 public:
  State(std::string label, std::shared_ptr<Diagnostics> diagnostics, std::size_t max_bytes)
      : label_(std::move(label)), diagnostics_(std::move(diagnostics)), max_bytes_(max_bytes) {}

  void push(Delivery delivery) {
    std::size_t dropped = 0;
    {
      const Lock lock(mutex_);
      if (finishing_) return;
      bytes_ += delivery.bytes;
      bulky_ += delivery.bulky ? 1 : 0;
      queue_.push_back(std::move(delivery));
      while (bytes_ > max_bytes_ && queue_.size() > 1) dropped += evict();
    }
    work_.notify_one();
    if (dropped == 0) return;
    diagnostics_->dropped += static_cast<std::int64_t>(dropped);
    diagnostics_->warn_once(label_ + " is behind",
                            label_ +
                                " cannot keep up, so its queue drops images and histograms, "
                                "and then the oldest reports; health() counts them");
  }

  void finish() {
    const Lock lock(mutex_);
    finishing_ = true;
    work_.notify_one();
  }

  void wait(SteadyTime deadline, Seconds stall) {
    const Lock lock(mutex_);
    hurry_ = true;
    work_.notify_one();
    while (finishing_ ? !ended_ : hurry_) {
      const SteadyTime start = steady_now();
      if (start >= deadline || (call_began_ != never && start - call_began_ >= stall)) return;
      settled_.wait(mutex_, std::min(deadline, after(50ms)));
    }
  }

  /// Drops what is queued. Returns whether the thread has ended, or is about to.
  bool abandon() {
    bool was_asked_to_finish = false;
    std::size_t lost = 0;
    {
      const Lock lock(mutex_);
      if (ended_) return true;
      was_asked_to_finish = std::exchange(finishing_, true);
      lost = std::exchange(queue_, {}).size();
      work_.notify_one();
    }
    if (was_asked_to_finish) {
      diagnostics_->dropped += static_cast<std::int64_t>(lost);
      ++diagnostics_->sink_errors;
      diagnostics_->warn(
          fmt::format("{} is stuck, and was left behind with {} calls undelivered", label_, lost));
    }
    return false;
  }

  void run(std::shared_ptr<Sink> sink) {
    const Lock lock(mutex_);
    SteadyTime flush_at = never;
    SteadyTime sync_at = never;
    while (true) {
      const bool idle = queue_.empty() && merged_alerts_.empty();
      if (flush_at != never && (steady_now() >= flush_at || (idle && (hurry_ || finishing_)))) {
        guarded([&] { sink->flush(); });
        flush_at = never;
        sync_at = std::min(sync_at, after(sync_delay));
      } else if (sync_at != never && (steady_now() >= sync_at || (idle && finishing_))) {
        const bool synced = guarded([&] { sink->sync(); });
        sync_at = synced || (idle && finishing_) ? never : after(sync_delay);
      } else if (!idle) {
        flush_at = std::min(flush_at, after(flush_delay));
        guarded([&sink, delivery = next()] { delivery.call(*sink); });
      } else if (finishing_) {
        break;
      } else {
        if (std::exchange(hurry_, false)) settled_.notify_all();
        work_.wait(mutex_, std::min(flush_at, sync_at));
      }
    }
    guarded([&] { sink.reset(); });
    ended_ = true;
    settled_.notify_all();
  }

 private:
  Delivery remove(const std::deque<Delivery>::iterator& place) RANKMETER_REQUIRES(mutex_) {
    assert(place != queue_.end() && bytes_ >= place->bytes);
    Delivery delivery = std::move(*place);
    queue_.erase(place);
    bytes_ -= delivery.bytes;
    bulky_ -= delivery.bulky ? 1 : 0;
    return delivery;
  }

  /// Makes room, and returns the number of deliveries that this lost.
  std::size_t evict() RANKMETER_REQUIRES(mutex_) {
    const Delivery victim =
        remove(bulky_ > 0 ? std::ranges::find_if(queue_, &Delivery::bulky) : queue_.begin());
    if (!victim.alerts) return 1;
    for (const Alert& alert : *victim.alerts) {
      const auto [place, added] = merged_alerts_.emplace(alert.meter, alert);
      if (added) continue;
      Alert& first = place->second;
      first.nan_count += alert.nan_count;
      first.inf_count += alert.inf_count;
      first.ranks_affected = std::max(first.ranks_affected, alert.ranks_affected);
    }
    return 0;
  }

  Delivery next() RANKMETER_REQUIRES(mutex_) {
    if (merged_alerts_.empty()) return remove(queue_.begin());
    std::vector<Alert> alerts;
    for (auto& [meter, alert] : std::exchange(merged_alerts_, {}))
      alerts.push_back(std::move(alert));
    sort_earliest_first(alerts);
    return {.call = [alerts = std::move(alerts)](Sink& sink) { sink.on_alerts(alerts); }};
  }

  /// Makes one call on the sink, without the lock, and says whether it returned.
  template <typename Call>
  bool guarded(const Call& call) RANKMETER_REQUIRES(mutex_) {
    call_began_ = steady_now();
    bool returned = false;
    {
      const Unlock unlocked(mutex_);
      const auto failure = failure_of([&] {
        try {
          call();
          returned = true;
        } catch (const RetryLater&) {  // NOLINT(bugprone-empty-catch)
        }
      });
      if (failure) warn_of(*failure);
    }
    call_began_ = never;
    return returned;
  }

  void warn_of(std::string_view failure) const {
    ++diagnostics_->sink_errors;
    diagnostics_->warn_once(label_ + " failed",
                            fmt::format("{} failed: {}. Training and the other sinks go on; "
                                        "health() counts further failures",
                                        label_, printable(failure)));
  }

  const std::string label_;
  const std::shared_ptr<Diagnostics> diagnostics_;
  const std::size_t max_bytes_;

  Mutex mutex_;
  Condition work_;
  Condition settled_;
  std::deque<Delivery> queue_ RANKMETER_GUARDED_BY(mutex_);
  /// Older than all in the queue.
  std::map<std::string, Alert> merged_alerts_ RANKMETER_GUARDED_BY(mutex_);
  std::size_t bytes_ RANKMETER_GUARDED_BY(mutex_) = 0;
  std::size_t bulky_ RANKMETER_GUARDED_BY(mutex_) = 0;
  SteadyTime call_began_ RANKMETER_GUARDED_BY(mutex_) = never;
  bool hurry_ RANKMETER_GUARDED_BY(mutex_) = false;  // Somebody waits for a flush.
  bool finishing_ RANKMETER_GUARDED_BY(mutex_) = false;
  bool ended_ RANKMETER_GUARDED_BY(mutex_) = false;
};

SinkQueue::SinkQueue(std::shared_ptr<Sink> sink, std::string label,
                     std::shared_ptr<Diagnostics> diagnostics, std::size_t max_bytes)
    : state_(std::make_shared<State>(std::move(label), std::move(diagnostics), max_bytes)),
      thread_(start_thread("rankmeter-sink", [state = state_, sink = std::move(sink)]() mutable {
        state->run(std::move(sink));
      })) {}

SinkQueue::~SinkQueue() {
  if (state_->abandon()) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

void SinkQueue::push(Delivery delivery) { state_->push(std::move(delivery)); }

void SinkQueue::finish() { state_->finish(); }

void SinkQueue::wait(SteadyTime deadline, Seconds stall) { state_->wait(deadline, stall); }

}  // namespace rankmeter::detail
