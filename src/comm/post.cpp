#include "comm/post.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <thread>

#include "base/diagnostics.hpp"
#include "base/locks.hpp"
#include "base/worker.hpp"

namespace rankmeter::detail {
namespace {

using namespace std::chrono_literals;

constexpr Seconds collect_period = 100ms;  // The primary's, for the whole run.
constexpr Seconds listen_period = 200ms;
constexpr Seconds send_period = 20ms;  // While a letter is fresh.
/// Values may fill half of it, so that they never crowd out news.
constexpr std::size_t max_backlog_bytes = std::size_t{64} << 20U;
constexpr std::size_t overhead = 128;  // What a letter takes beside its body.

struct Letter {
  Topic topic{};
  std::uint64_t number = 0;  // A call that has failed is repeated, and may have arrived.
  std::string body;
  // These two stay with the sender.
  IfUnheard if_unheard;
  SteadyTime sent;

  [[nodiscard]] std::size_t bytes() const { return body.size() + overhead; }
  static auto members(auto& self) { return std::tie(self.topic, self.number, self.body); }
};

/// All that waited when the mailbox became free.
struct Envelope {
  int from = 0;
  std::vector<Letter> letters;

  static auto members(auto& self) { return std::tie(self.from, self.letters); }
};

}  // namespace

class Post::State {
 public:
  State(int own_rank, bool has_thread) : rank(own_rank), threaded(has_thread) {}

  void run() {
    const Lock lock(mutex);
    while (!stopping) {
      hurry = false;
      const bool worked = make_round();
      if (!hurry && !stopping) work.wait(mutex, worked ? next_round() : after(listen_period));
    }
  }

  /// Makes the mailbox's calls that are due, and says whether they all returned.
  bool make_round() RANKMETER_REQUIRES(mutex) {
    const std::shared_ptr<Mailbox> box = mailbox;
    const std::uint64_t round = ++rounds_begun;
    bool worked = true;
    if (box) {
      const Unlock unlocked(mutex);
      worked = !failure_of([&] { rank == 0 ? serve(*box) : deliver(*box); });
    }
    rounds_ended = round;
    if (worked) ++rounds_made;
    moved.notify_all();
    return worked;
  }

  [[nodiscard]] bool settled() const RANKMETER_REQUIRES(mutex) {
    return !mailbox || (rank == 0 ? announced == bulletin : backlog.empty() || bulletin.closed);
  }

  void tell_of_news() RANKMETER_REQUIRES(mutex) {
    has_news = true;
    news.notify_one();
  }

  void hurry_up() RANKMETER_REQUIRES(mutex) {
    hurry = true;
    work.notify_one();
  }

  const int rank;
  const bool threaded;
  std::atomic<bool> opened = false;
  std::atomic<bool> has_none = false;
  std::atomic<std::uint64_t> rounds_made = 0;
  Worker thread{"rankmeter-post"};

  Mutex mutex;
  Condition work;
  Condition moved;
  Condition news;
  std::shared_ptr<Mailbox> mailbox RANKMETER_GUARDED_BY(mutex);
  bool stopping RANKMETER_GUARDED_BY(mutex) = false;
  bool hurry RANKMETER_GUARDED_BY(mutex) = false;
  bool has_news RANKMETER_GUARDED_BY(mutex) = false;
  std::uint64_t rounds_begun RANKMETER_GUARDED_BY(mutex) = 0;
  std::uint64_t rounds_ended RANKMETER_GUARDED_BY(mutex) = 0;
  Bulletin bulletin RANKMETER_GUARDED_BY(mutex);

  // On the primary.
  Bulletin announced RANKMETER_GUARDED_BY(mutex);
  std::map<Topic, std::vector<std::pair<int, std::string>>> inbox RANKMETER_GUARDED_BY(mutex);
  std::map<int, std::uint64_t> last_numbers RANKMETER_GUARDED_BY(mutex);

  // On other ranks.
  std::deque<Letter> backlog RANKMETER_GUARDED_BY(mutex);
  std::size_t backlog_bytes RANKMETER_GUARDED_BY(mutex) = 0;
  std::uint64_t letters_sent RANKMETER_GUARDED_BY(mutex) = 0;
  SteadyTime listen_until RANKMETER_GUARDED_BY(mutex);
  SteadyTime bulletin_changed RANKMETER_GUARDED_BY(mutex);

 private:
  [[nodiscard]] SteadyTime next_round() const RANKMETER_REQUIRES(mutex) {
    if (rank == 0) return after(collect_period);
    if (bulletin.closed) return never;
    if (!backlog.empty() && steady_now() < backlog.front().sent + 300ms) return after(send_period);
    return !backlog.empty() || steady_now() < listen_until ? after(listen_period) : never;
  }

  void serve(Mailbox& box) {
    const auto [latest, is_out] = [&] {
      const Lock lock(mutex);
      return std::pair(bulletin, bulletin == announced);
    }();
    if (!is_out) box.announce(to_bytes(latest));
    {
      const Lock lock(mutex);
      announced = latest;
    }
    const std::vector<std::string> envelopes = box.collect();
    for (const std::string& bytes : envelopes) file(from_bytes<Envelope>(bytes));
  }

  void file(Envelope envelope) {
    const Lock lock(mutex);
    std::uint64_t& last = last_numbers[envelope.from];
    for (Letter& letter : envelope.letters) {
      if (letter.number <= last) continue;
      last = letter.number;
      inbox[letter.topic].emplace_back(envelope.from, std::move(letter.body));
    }
    hurry = true;  // More may wait.
    tell_of_news();
  }

  void deliver(Mailbox& box) {
    if (posted_ > 0 && box.collected()) {
      const Lock lock(mutex);
      for (; posted_ > 0; --posted_) {
        backlog_bytes -= backlog.front().bytes();
        backlog.pop_front();
      }
    }
    Envelope envelope{.from = rank, .letters = {}};
    bool listens = false;
    {
      const Lock lock(mutex);
      if (bulletin.closed) return;
      listens = steady_now() < listen_until || !backlog.empty();
      std::size_t bytes = 0;
      for (const Letter& letter : backlog) {
        bytes += letter.bytes();
        if (posted_ > 0 || bytes > max_letter_bytes) break;
        envelope.letters.push_back(letter);
      }
    }
    if (!envelope.letters.empty()) {
      box.post(to_bytes(envelope));
      posted_ = envelope.letters.size();
    }
    const std::optional<std::string> bytes = listens ? box.read_bulletin() : std::nullopt;
    if (!bytes) return;
    const auto latest = from_bytes<Bulletin>(*bytes);
    const Lock lock(mutex);
    if (std::exchange(bulletin, latest) == latest) return;
    bulletin_changed = steady_now();
    tell_of_news();
  }

  std::size_t posted_ = 0;  // So many of the backlog are in the mailbox. For its thread.
};

Post::Post(int rank, bool threaded) : state_(std::make_shared<State>(rank, threaded)) {}

void Post::open(std::shared_ptr<Mailbox> mailbox) {
  State& state = *state_;
  if (!mailbox) {
    state.has_none = true;
    return;
  }
  {
    const Lock lock(state.mutex);
    state.mailbox = std::move(mailbox);
  }
  state.opened = true;
  if (state.threaded) state.thread.push([shared = state_] { shared->run(); });
}

bool Post::is_open() const { return state_->opened; }

bool Post::is_live() const { return state_->threaded && state_->opened; }

bool Post::is_to_come() const { return state_->threaded && !state_->opened && !state_->has_none; }

bool Post::has_none() const { return state_->has_none; }

std::uint64_t Post::rounds_made() const { return state_->rounds_made; }

void Post::close() {
  State& state = *state_;
  std::shared_ptr<Mailbox> mailbox;  // It is let go last, and without the lock.
  {
    const Lock lock(state.mutex);
    state.stopping = true;
    mailbox.swap(state.mailbox);
  }
  state.opened = false;
  state.work.notify_one();
  state.thread.stop(after(1s));
}

bool Post::send_bytes(Topic topic, std::string body, IfUnheard if_unheard) {
  State& state = *state_;
  const Lock lock(state.mutex);
  if (state.rank == 0) {
    state.inbox[topic].emplace_back(0, std::move(body));
    state.tell_of_news();
    return true;
  }
  Letter letter{topic, ++state.letters_sent, std::move(body), std::move(if_unheard), steady_now()};
  const std::size_t room = max_backlog_bytes / (topic == Topic::values ? 2 : 1);
  if (!state.mailbox || state.bulletin.closed || letter.bytes() > max_letter_bytes ||
      state.backlog_bytes + letter.bytes() > room) {
    return false;
  }
  if (state.backlog.empty()) state.hurry_up();
  state.backlog_bytes += letter.bytes();
  state.backlog.push_back(std::move(letter));
  return true;
}

std::vector<std::string> Post::unheard(Seconds age) {
  State& state = *state_;
  const Lock lock(state.mutex);
  const SteadyTime now = steady_now();
  std::vector<std::string> texts;
  for (Letter& letter : state.backlog) {
    if (now - std::max(letter.sent, state.bulletin_changed) < age) break;
    if (!letter.if_unheard.text.empty()) texts.push_back(std::exchange(letter.if_unheard.text, {}));
  }
  return texts;
}

std::int64_t Post::unheard_values() const {
  const Lock lock(state_->mutex);
  std::int64_t values = 0;
  for (const Letter& letter : state_->backlog) values += letter.if_unheard.values;
  return values;
}

bool Post::has_backlog() const {
  const Lock lock(state_->mutex);
  return !state_->backlog.empty();
}

std::vector<std::pair<int, std::string>> Post::receive_bytes(Topic topic) {
  const Lock lock(state_->mutex);
  return std::exchange(state_->inbox[topic], {});
}

void Post::announce(const std::function<void(Bulletin&)>& change) {
  State& state = *state_;
  const Lock lock(state.mutex);
  const Bulletin before = state.bulletin;
  change(state.bulletin);
  if (state.bulletin == before) return;
  state.hurry_up();
  state.tell_of_news();
}

Bulletin Post::bulletin() const {
  const Lock lock(state_->mutex);
  return state_->bulletin;
}

void Post::listen() {
  State& state = *state_;
  const Lock lock(state.mutex);
  const SteadyTime now = steady_now();
  if (std::exchange(state.listen_until, now + 1s) < now && state.rank != 0) state.hurry_up();
}

void Post::refresh(Seconds longest) {
  State& state = *state_;
  const SteadyTime deadline = after(longest);
  const Lock lock(state.mutex);
  if (!state.mailbox) return;
  state.listen_until = after(1s);
  if (!state.threaded) {
    do {
      state.hurry = false;
    } while (state.make_round() && state.hurry && steady_now() < deadline);
    return;
  }
  const std::uint64_t round = state.rounds_begun + 1;
  state.hurry_up();
  while (state.rounds_ended < round && state.moved.wait(state.mutex, deadline)) {
  }
}

void Post::settle(Seconds longest) {
  State& state = *state_;
  const SteadyTime deadline = after(longest);
  const Lock lock(state.mutex);
  while (!state.settled() && steady_now() < deadline) {
    if (!state.threaded) state.make_round();
    if (!state.settled()) state.moved.wait(state.mutex, std::min(deadline, after(send_period)));
  }
}

void Post::await_news(SteadyTime deadline) {
  State& state = *state_;
  const Lock lock(state.mutex);
  while (!state.has_news && state.news.wait(state.mutex, deadline)) {
  }
  state.has_news = false;
}

void Post::wake() {
  const Lock lock(state_->mutex);
  state_->tell_of_news();
}

}  // namespace rankmeter::detail
