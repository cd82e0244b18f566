#pragma once

#include <cstdint>
#include <vector>

namespace rankmeter::detail {

/// Which step each tick of a window turned out to be; see `Stamp`. Evenly spaced steps take no
/// memory. Past `max_runs` changes of spacing in one window, older ticks are known only roughly.
class TickLog {
 public:
  static constexpr std::size_t max_runs = 1 << 16;

  [[nodiscard]] bool empty() const { return runs_.empty(); }
  /// Ticks come one after the other.
  void record(std::int64_t tick, std::int64_t step);
  /// A tick outside the window, from a write that raced with a flush, gets the nearest step. The
  /// log must not be empty.
  [[nodiscard]] std::int64_t step_at(double tick) const;

 private:
  struct Run {
    std::int64_t first_tick = 0;
    std::int64_t last_tick = 0;
    std::int64_t first_step = 0;
    std::int64_t stride = 0;

    [[nodiscard]] std::int64_t at(std::int64_t tick) const {
      return first_step + (tick - first_tick) * stride;
    }
  };

  std::vector<Run> runs_;
};

}  // namespace rankmeter::detail
