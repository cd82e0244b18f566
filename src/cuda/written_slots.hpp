#pragma once

#include <algorithm>
#include <iterator>
#include <set>
#include <vector>

#include "meters/device.hpp"
#include "meters/written_set.hpp"

namespace rankmeter::detail::cuda {

/// The slots whose rows on the device may hold a write. Not thread-safe.
class WrittenSlots {
 public:
  /// Nobody tells us of a graph's replays, so a `captured` write counts in every later window.
  void note(Slot first, int count, bool captured) {
    for (Slot slot = first; slot < first + count; ++slot) {
      captured ? void(captured_.insert(slot)) : queued_.insert(slot);
    }
  }

  /// Ends the window of those from `first` to before `end`, and returns them in ascending order.
  std::vector<Slot> take(Slot first, Slot end) {
    std::vector<Slot> queued = queued_.take(first, end);
    if (captured_.empty()) return queued;
    std::vector<Slot> all;
    std::set_union(queued.begin(), queued.end(), captured_.lower_bound(first),
                   captured_.lower_bound(end), std::back_inserter(all));
    return all;
  }

 private:
  WrittenSet queued_;
  std::set<Slot> captured_;
};

}  // namespace rankmeter::detail::cuda
