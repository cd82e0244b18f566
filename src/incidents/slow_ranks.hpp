#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// Names a rank, once for each timer, that stays far slower than the others.
class SlowRankWatch {
 public:
  static constexpr int windows = 3;
  static constexpr double ratio = 2;
  /// A smaller lag is of no consequence, whatever its ratio.
  static constexpr double lag_seconds = 0.002;

  /// The result lacks the host.
  std::optional<SlowRank> observe(const Timing& timing, std::int64_t step);

 private:
  struct Streak {
    int rank = -1;
    int length = 0;
    std::int64_t first_step = 0;
    std::set<int> named;
  };

  std::map<std::string, Streak> streaks_;
};

}  // namespace rankmeter::detail
