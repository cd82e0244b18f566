#pragma once

#include <atomic>
#include <vector>

#include "base/locks.hpp"
#include "meters/sighting.hpp"

namespace rankmeter::detail {

/// Sightings that wait to be taken. It keeps the first `max_sightings` of a window, and never holds
/// more than that. Thread-safe.
class SightingList {
 public:
  void add(Sighting sighting);
  void end_window();

  [[nodiscard]] bool any() const { return any_.load(std::memory_order_acquire); }
  /// In the order of their writes.
  std::vector<Sighting> take();

 private:
  Mutex mutex_;
  std::vector<Sighting> waiting_ RANKMETER_GUARDED_BY(mutex_);
  std::size_t in_window_ RANKMETER_GUARDED_BY(mutex_) = 0;
  std::atomic<bool> any_ = false;
};

/// Those with equal stamps keep their order.
void sort_by_stamp(std::vector<Sighting>& sightings);

}  // namespace rankmeter::detail
