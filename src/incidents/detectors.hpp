#pragma once

#include "comm/peers.hpp"
#include "incidents/slow_ranks.hpp"
#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// All that looks for trouble in a window. For the background thread.
class Detectors {
 public:
  /// Collective over `peers`. Adds what it finds to `reduced`.
  void examine(ReducedWindow& reduced, Peers& peers, const Job& job);

 private:
  SlowRankWatch slow_ranks_;
};

}  // namespace rankmeter::detail
