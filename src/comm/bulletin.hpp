// What the primary tells all ranks in times of trouble.
#pragma once

#include <compare>
#include <cstdint>
#include <tuple>

namespace rankmeter::detail {

/// Names a collective window alike on every rank, also after some have flushed more often.
struct WindowId {
  std::int64_t step = -1;   ///< The highest that any window has had so far.
  std::int64_t repeat = 0;  ///< The windows since that step rose.

  [[nodiscard]] WindowId next(std::int64_t at_step) const {
    return at_step > step ? WindowId{at_step, 0} : WindowId{step, repeat + 1};
  }
  auto operator<=>(const WindowId&) const = default;
  static auto members(auto& self) { return std::tie(self.step, self.repeat); }
};

/// It holds states and counts, never events, since a rank may miss any bulletin but the latest.
struct Bulletin {
  /// The ranks' all-reduces belong to this epoch, unless it has `ended`.
  std::uint64_t epoch = 0;
  bool ended = false;
  bool for_good = false;  ///< A rank has closed or left meanwhile, so no epoch will follow.
  int leaver = -1;        ///< One that left without a call to close.
  /// Ranks without a background thread enter the epoch at their first flush after this step. The
  /// trainer's own collectives lie in between, so all have read this by then.
  std::int64_t enter_after = 0;
  /// One more than the last epoch in whose outage the primary logged without the others' values.
  std::uint64_t alone_until = 0;
  std::uint64_t catching_up = 0;  ///< Grows while a rank that has come back gains on the others.
  std::uint64_t roll_call = 0;    ///< Grows when the primary asks for every rank's position.
  bool closed = false;            ///< The primary collects no more letters.

  bool operator==(const Bulletin&) const = default;
  static auto members(auto& self) {
    return std::tie(self.epoch, self.ended, self.for_good, self.leaver, self.enter_after,
                    self.alone_until, self.catching_up, self.roll_call, self.closed);
  }
};

}  // namespace rankmeter::detail
