#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

#include "base/diagnostics.hpp"
#include "comm/hosts.hpp"
#include "comm/post.hpp"
#include "incidents/position.hpp"
#include "rankmeter/options.hpp"

namespace rankmeter::detail {

/// What a rank has done since it was last looked at.
struct Pulse {
  std::int64_t steps = 0;       ///< Since the start.
  bool trainer_called = false;  ///< The thread that steps has made a call that logs.
  bool others_called = false;
  bool paused = false;
  bool closing = false;
};

/// A rank's letter about its position.
struct PositionLetter {
  Position position{};
  std::uint64_t roll_call = 0;  ///< The latest that it has seen.

  static auto members(auto& self) { return std::tie(self.position, self.roll_call); }
};

/// Notices by this rank's own clock that it has stalled. It then tells the primary where it is, as
/// it does when the primary calls the roll, and when it goes on. For the watch's thread.
class StallWatch {
 public:
  static constexpr Seconds shortest_default{120};
  static constexpr double usual_steps = 10;

  struct Parts {
    int rank;
    Post& post;
    const Hosts& hosts;
    Diagnostics& diagnostics;
    /// All but the state and the limit. With `true` also the frames, for which it may wait.
    std::function<Position(bool)> locate;
  };
  StallWatch(Parts parts, const Options& options, SteadyTime now);

  void look(const Pulse& pulse, SteadyTime now);
  /// The process has been stopped for that long, which is not the trainer's doing.
  void excuse(Seconds time);

 private:
  [[nodiscard]] Seconds limit() const;
  void count_steps(std::int64_t steps, SteadyTime now);
  void tell(const Position& position, bool is_new_stall);

  Parts parts_;
  std::optional<Seconds> stall_after_;
  Seconds timeout_;

  std::int64_t steps_ = 0;
  std::deque<Seconds> step_times_;
  SteadyTime stepped_at_;
  SteadyTime active_at_;
  /// Other threads log beside the steps, as one does that samples the system. Their calls are then
  /// no sign of life, as they are where only a validation makes them.
  bool others_always_call_ = false;
  bool others_called_in_step_ = false;
  bool at_prompt_ = false;  // It was found there, and has made no call since.

  Position::State told_ = Position::State::active;
  bool told_since_step_ = false;
  std::uint64_t roll_call_ = 0;
};

}  // namespace rankmeter::detail
