#include "summaries/entry_queue.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <thread>
#include <utility>

#include "base/locks.hpp"
#include "base/text.hpp"
#include "base/wait_limit.hpp"

namespace rankmeter::detail {
namespace {

constexpr Seconds tend_period{0.1};
constexpr Seconds check_period{0.05};
// A wake-up costs several pushes, so the thread sleeps until a batch has gathered.
constexpr std::size_t batch_entries = 256;
// An entry's own size, with its closures and a range of a device's staging memory.
constexpr std::size_t entry_bytes = 256;

}  // namespace

class EntryQueue::State {
 public:
  State(std::shared_ptr<Diagnostics> diagnostics, Limits limits)
      : diagnostics_(std::move(diagnostics)), limits_(limits), device_limit_(limits.device) {}

  bool push(Entry entry) {
    if (bytes_ / 2 > limits_.bytes) {
      drop("the disk or the GPU is stuck, and the queue is full");
      return true;
    }
    entry.bytes += entry_bytes;
    bool is_batch = false;
    {
      const Lock lock(mutex_);
      if (last_) return false;
      bytes_ += entry.bytes;
      waiting_.push_back(std::move(entry));
      is_batch = waiting_.size() == batch_entries;
    }
    if (is_batch) work_.notify_one();
    return true;
  }

  [[nodiscard]] bool is_crowded() const { return bytes_ > limits_.bytes && stuck_at_ != written_; }

  void make_room(const WaitCheck& interrupted) {
    if (!wait([&] { return !is_crowded(); }, limits_.room, interrupted)) stuck_at_ = +written_;
  }

  void drain(Seconds patience, const WaitCheck& interrupted) {
    const std::int64_t ticket = ++asked_;
    wait([&] { return served_ >= ticket; }, patience, interrupted);
  }

  /// Whether the thread has ended.
  bool close(std::function<void()> last, Seconds patience, const WaitCheck& interrupted) {
    {
      const Lock lock(mutex_);
      if (!last_) last_ = std::move(last);
    }
    return wait([&] { return ended_.load(); }, patience, interrupted);
  }

  void give_devices(Seconds left) { device_limit_.end_in(left); }

  void run(const std::function<void()>& tend) {
    thread_ = std::this_thread::get_id();
    std::function<void()> last;
    while (!last) {
      std::deque<Entry> batch;
      std::int64_t ticket = 0;
      {
        const Lock lock(mutex_);
        if (!last_ && asked_ == served_ && waiting_.size() < batch_entries && !is_crowded()) {
          work_.wait(mutex_, tend_at_);
        }
        ticket = asked_;
        batch.swap(waiting_);
        last = last_;
      }
      for (; !batch.empty(); batch.pop_front()) write(batch.front(), tend);
      if (ticket != served_) tend_at_ = {};
      tend_if_due(tend);
      served_ = ticket;
      announce();
    }
    guarded(last);
    ended_ = true;
    announce();
  }

 private:
  void write(const Entry& entry, const std::function<void()>& tend) {
    guarded([&] { has_arrived(entry, tend) ? entry.write() : drop("the GPU did not answer"); });
    bytes_ -= entry.bytes;
    ++written_;
    tend_if_due(tend);
  }

  /// A device that was late once gets no time until it answers again.
  bool has_arrived(const Entry& entry, const std::function<void()>& tend) {
    if (!entry.arrived) return true;
    const auto attempt = [&](std::chrono::nanoseconds slice) {
      tend_if_due(tend);
      return entry.arrived(slice);
    };
    device_is_late_ = !(device_is_late_ ? attempt({}) : device_limit_.wait(attempt));
    return !device_is_late_;
  }

  void tend_if_due(const std::function<void()>& tend) {
    if (steady_now() < tend_at_) return;
    guarded(tend);
    tend_at_ = after(tend_period);
  }

  template <typename Call>
  void guarded(const Call& call) try {
    call();
  } catch (const std::exception& error) {
    drop(error.what());
  }

  void drop(std::string_view reason) const {
    ++diagnostics_->dropped;
    diagnostics_->warn_once(
        "summary dropped",
        fmt::format("a SummaryWriter has dropped a value: {}", printable(reason)));
  }

  void announce() {
    const Lock lock(mutex_);
    advanced_.notify_all();
  }

  template <typename Done>
  bool wait(const Done& done, Seconds patience, const WaitCheck& interrupted) {
    // Python's garbage collector may close a log on any thread that runs Python, as ours can.
    if (thread_ == std::this_thread::get_id()) return false;
    std::int64_t seen = written_;
    for (SteadyTime deadline = after(patience); steady_now() < deadline;) {
      {
        const Lock lock(mutex_);
        work_.notify_one();
        if (!done() && !ended_) advanced_.wait(mutex_, after(check_period));
      }
      if (done() || ended_) return true;
      if (interrupted && interrupted()) return false;
      if (const std::int64_t now = written_; std::exchange(seen, now) != now) {
        deadline = after(patience);
      }
    }
    diagnostics_->warn_once(
        "summary stuck",
        fmt::format(
            "a SummaryWriter has waited {:g} s for the disk or the GPU, and goes on without",
            patience.count()));
    return false;
  }

  const std::shared_ptr<Diagnostics> diagnostics_;
  const Limits limits_;
  WaitLimit device_limit_;

  Mutex mutex_;
  Condition work_;
  Condition advanced_;
  std::deque<Entry> waiting_ RANKMETER_GUARDED_BY(mutex_);
  std::function<void()> last_ RANKMETER_GUARDED_BY(mutex_);  // Set by `close`.

  std::atomic<std::size_t> bytes_ = 0;
  std::atomic<std::int64_t> written_ = 0;
  std::atomic<std::int64_t> stuck_at_ = -1;  // Nobody waits for room while `written_` stays there.
  std::atomic<std::int64_t> asked_ = 0;      // The drains that have begun, and those that are done.
  std::atomic<std::int64_t> served_ = 0;
  std::atomic<bool> ended_ = false;
  std::atomic<std::thread::id> thread_;

  // The thread's own.
  SteadyTime tend_at_{};
  bool device_is_late_ = false;
};

EntryQueue::EntryQueue(std::function<void()> tend, std::shared_ptr<Diagnostics> diagnostics,
                       Limits limits)
    : state_(std::make_shared<State>(std::move(diagnostics), limits)) {
  worker_.push([state = state_, tend = std::move(tend)] { state->run(tend); });
}

EntryQueue::~EntryQueue() {
  close([] {}, check_period, /*interrupted=*/[] { return true; });
}

bool EntryQueue::push(Entry entry) { return state_->push(std::move(entry)); }

bool EntryQueue::is_crowded() const { return state_->is_crowded(); }

void EntryQueue::make_room(const WaitCheck& interrupted) { state_->make_room(interrupted); }

void EntryQueue::drain(Seconds patience, const WaitCheck& interrupted) {
  state_->drain(patience, interrupted);
}

void EntryQueue::close(std::function<void()> last, Seconds patience, const WaitCheck& interrupted) {
  const bool ended = state_->close(std::move(last), patience, interrupted);
  worker_.stop(ended ? after(exit_grace) : SteadyTime());
}

void EntryQueue::give_devices(Seconds left) { state_->give_devices(left); }

}  // namespace rankmeter::detail
