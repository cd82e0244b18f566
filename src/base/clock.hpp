// The time, and the seam through which tests set it.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>

namespace rankmeter {

using Seconds = std::chrono::duration<double>;  // As in rankmeter/options.hpp.

namespace detail {

using SteadyTime = std::chrono::steady_clock::time_point;

inline constexpr SteadyTime never = SteadyTime::max();

inline SteadyTime steady_now() { return std::chrono::steady_clock::now(); }

inline double seconds_since_1970() {
  return Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// The time at which `duration` has passed. Infinite durations become a century.
inline SteadyTime after(Seconds duration, SteadyTime start = steady_now()) {
  const Seconds century = std::chrono::years(100);
  return start + std::chrono::duration_cast<SteadyTime::duration>(std::min(duration, century));
}

/// A logger's clocks. Any thread may read them.
struct Clock {
  /// For the durations that are logged.
  std::function<Seconds()> steady = [] { return Seconds(steady_now().time_since_epoch()); };
  std::function<double()> wall = seconds_since_1970;
  /// For the timeouts of waits for other ranks.
  std::function<SteadyTime()> peer_timeouts = steady_now;
  /// For the time without a step.
  std::function<SteadyTime()> stalls = steady_now;
};

}  // namespace detail
}  // namespace rankmeter
