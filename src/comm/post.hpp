#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.hpp"
#include "comm/bulletin.hpp"
#include "comm/mailbox.hpp"
#include "comm/packing.hpp"

namespace rankmeter::detail {

/// Each has one reader on the primary.
enum class Topic : std::uint8_t { absence, catching_up, values, nonfinite, position };

/// What is left to do if the primary does not collect a letter.
struct IfUnheard {
  std::string text{};       ///< To print on this rank.
  std::int64_t values = 0;  ///< To count as dropped.
};

/// Carries letters to the primary, and its bulletin to the other ranks. Thread-safe. A thread of
/// its own makes the mailbox's calls, which may block, so only calls that take a time wait.
class Post {
 public:
  /// Unless it is `threaded`, letters move only in `refresh` and `settle`, on the caller's thread.
  Post(int rank, bool threaded);
  Post(const Post&) = delete;
  Post& operator=(const Post&) = delete;
  ~Post() { close(); }

  /// With null it stays shut. The primary's letters to itself need no mailbox.
  void open(std::shared_ptr<Mailbox> mailbox);
  [[nodiscard]] bool is_open() const;
  /// Whether it is open, and letters move while the trainer hangs.
  [[nodiscard]] bool is_live() const;
  /// Whether it has yet to be opened, and may then be live.
  [[nodiscard]] bool is_to_come() const;
  /// Whether the communicator has turned out to have no mailbox.
  [[nodiscard]] bool has_none() const;
  /// Grows each time that the mailbox's calls have returned without a failure.
  [[nodiscard]] std::uint64_t rounds_made() const;
  /// Leaves a thread that is stuck in the mailbox behind.
  void close();

  /// One rank's letters arrive in order, once at most. It is false, and sends nothing, if too many
  /// wait or nobody collects.
  template <typename Body>
  bool send(Topic topic, const Body& body, IfUnheard if_unheard = {}) {
    return send_bytes(topic, to_bytes(body), std::move(if_unheard));
  }
  /// The texts of the letters that have waited that long with no sign of the primary, each once.
  std::vector<std::string> unheard(Seconds age);
  /// The number of values in the letters that wait to be collected.
  [[nodiscard]] std::int64_t unheard_values() const;
  /// Whether any letter does.
  [[nodiscard]] bool has_backlog() const;

  /// On the primary: the letters that have come, with their senders.
  template <typename Body>
  std::vector<std::pair<int, Body>> receive(Topic topic) {
    std::vector<std::pair<int, Body>> letters;
    for (const auto& [from, bytes] : receive_bytes(topic)) {
      letters.emplace_back(from, from_bytes<Body>(bytes));
    }
    return letters;
  }
  /// On the primary. `change` runs under a leaf lock.
  void announce(const std::function<void(Bulletin&)>& change);

  /// As it was last read. A rank reads only for a second after each call to `listen`.
  [[nodiscard]] Bulletin bulletin() const;
  void listen();
  /// Waits, that long at most, until the mailbox has been asked anew for letters or the bulletin.
  void refresh(Seconds longest);
  /// Waits, that long at most, until all letters have been collected and the bulletin is out.
  void settle(Seconds longest);

  /// For one thread: waits until the deadline, a letter, a new bulletin or a call to `wake`.
  void await_news(SteadyTime deadline);
  void wake();

 private:
  class State;

  bool send_bytes(Topic topic, std::string body, IfUnheard if_unheard);
  std::vector<std::pair<int, std::string>> receive_bytes(Topic topic);

  const std::shared_ptr<State> state_;  // Shared with the thread, which may outlive this.
};

}  // namespace rankmeter::detail
