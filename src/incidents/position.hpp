#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace rankmeter::detail {

/// Where a thread is in Python. Each frame reads like "loader.py:88 in read_shard".
struct Frames {
  std::string own{};       ///< The innermost that is in no library.
  std::string library{};   ///< The innermost of all, if that is in one.
  bool at_prompt = false;  ///< It waits for someone to type, in a notebook, a shell or a debugger.

  static auto members(auto& self) { return std::tie(self.own, self.library, self.at_prompt); }
};

/// In place of the frames of a thread that lets nobody read them.
inline constexpr const char* holding_the_gil = "holding the GIL";

/// Where one rank is.
struct Position {
  enum class State : std::uint8_t {
    active,   ///< It steps or writes, or has a reason not to.
    stuck,    ///< It has done neither for too long.
    closing,  ///< It waits in its close.
  };

  State state = State::active;
  std::int64_t step = 0;  ///< The one that is under way.
  std::string timer{};    ///< The innermost that is open.
  int progress = -1;      ///< As in `OpenTimers::Place`.
  std::string note{};
  Frames frames{};
  bool gpu_busy = false;
  double limit_seconds = 0;  ///< Its `stall_after`.

  static auto members(auto& self) {
    return std::tie(self.state, self.step, self.timer, self.progress, self.note, self.frames,
                    self.gpu_busy, self.limit_seconds);
  }
};

}  // namespace rankmeter::detail
