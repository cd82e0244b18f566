#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "base/diagnostics.hpp"
#include "comm/hosts.hpp"
#include "comm/peers.hpp"
#include "comm/post.hpp"
#include "outages/reunion.hpp"

namespace rankmeter::detail {

/// Whether this rank reduces its windows with the others, and how it finds its way back to them.
///
/// A collective that has timed out cannot be taken back, so a failure ends the communicator's
/// epoch. Each rank that notices writes to the primary, and goes on alone. When all have written,
/// the primary opens the next epoch. There the ranks find the last window that any has ended alone,
/// and each goes on together after that one. Ranks that have no mailbox may try the next epoch
/// unasked, in their next window.
///
///     unmet -> together -> apart -> returning -> together, and from any of them to gone.
///
/// For the thread that ends windows, but where a call says otherwise.
class Contact {
 public:
  struct Parts {
    Peers& peers;
    WaitLimit& limit;
    Hosts& hosts;
    Post& post;
    Reunion& reunion;  ///< Used on the primary.
    Diagnostics& diagnostics;
    bool threaded;
    bool raises;
    std::function<std::string(std::int64_t step)> note_in;
    std::function<void()> on_loss;    ///< Whatever still waits for other ranks must be set free.
    std::function<void()> on_return;  ///< What was agreed on may differ between the ranks.
  };
  explicit Contact(Parts parts);

  /// Collective, unless the ranks have met. Throws `TransportError`.
  void meet();

  /// Begins a window, and says whether to reduce it with the others. It may wait for them.
  bool admits(const Turn& turn, bool has_values);
  /// That window. Its role may have become `training`: then it is not the last of the close.
  [[nodiscard]] const Turn& turn() const { return turn_; }
  /// That has worked.
  void succeed();
  /// That, or a later collective, has failed.
  void fail(std::string_view reason);
  /// The same, where nothing was lost by it and nobody need be told.
  void part_quietly();
  /// The logger has closed.
  void part() { state_ = State::gone; }
  /// The window has ended without the others.
  void end_alone();
  /// The header of a window has named a rank that is in an automatic close.
  void expect_to_lose(int rank);

  /// Any thread, several times a second. In an outage it keeps the bulletin being read, and says
  /// whether `attend` has work to do. That must then be called without waiting for a flush, since
  /// other ranks may wait for this one in their results.
  [[nodiscard]] bool listen_for_return();
  void attend();

  /// Any thread. False from a failure until a window is whole again.
  [[nodiscard]] bool connected() const { return connected_; }
  [[nodiscard]] bool is_together() const { return state_ == State::together; }
  [[nodiscard]] bool may_rejoin() const;
  /// Whether the primary has logged nothing alone in this outage, and so has a use for values.
  [[nodiscard]] bool primary_waits() const;
  /// On the primary: it has no such use.
  void stop_waiting();

 private:
  enum class State : std::uint8_t { unmet, together, apart, returning, gone };

  [[nodiscard]] Bulletin latest_bulletin();
  /// Any thread, in a wait for the other ranks: whether they have left the epoch.
  bool is_called_off(Seconds waited);
  void give_up(std::string_view reason, Role role);
  void report_absence(Role role);
  void warn_of_loss(std::string_view reason) const;
  void open_post();
  [[nodiscard]] bool meets_unaided() const;
  void enter(std::uint64_t epoch);
  void linger();

  Parts parts_;
  std::atomic<State> state_ = State::unmet;
  std::atomic<bool> connected_ = true;
  std::atomic<std::uint64_t> epoch_ = 0;
  std::atomic<std::uint64_t> catching_up_ = 0;  // As last seen in the bulletin.
  std::atomic<std::thread::id> thread_;         // The one that ends the present window.
  bool met_ = false;

  Turn turn_;
  WindowId ended_;                // The last window that this rank has ended.
  WindowId frontier_;             // The last that any rank ended before this epoch.
  std::uint64_t lost_epoch_ = 0;  // The first of this outage.
  std::optional<int> leaving_rank_;
  Absence absence_;
  SteadyTime wrote_at_;

  SteadyTime turn_began_;  // On the limit's clock.
  SteadyTime looked_at_;
  Seconds longest_blackout_{};  // In this window's waits, as of a process that was stopped.
};

}  // namespace rankmeter::detail
