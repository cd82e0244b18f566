#pragma once

#include <pthread.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "base/locks.hpp"
#include "incidents/trail.hpp"
#include "meters/device.hpp"

namespace rankmeter::detail {

/// Where the training thread is among a step's timers. Thread-safe. Those of other threads, such as
/// a prefetcher's, say nothing of that, and are left out.
class OpenTimers {
 public:
  struct Place {
    std::optional<Slot> innermost{};
    /// Grows through the step's usual order of timers. It is -1 if there never was one.
    int progress = -1;
  };

  explicit OpenTimers(const Trail& trail) : trail_(trail) {}

  void start(Slot slot);
  void stop(Slot slot);
  [[nodiscard]] Place place() const;

 private:
  const Trail& trail_;

  mutable SpinLock lock_;
  std::vector<Slot> open_ RANKMETER_GUARDED_BY(lock_);
  /// By their first start, in the step after so many others, and in the last before it with any.
  std::int64_t steps_ RANKMETER_GUARDED_BY(lock_) = 0;
  std::vector<Slot> started_ RANKMETER_GUARDED_BY(lock_);
  std::vector<Slot> usual_ RANKMETER_GUARDED_BY(lock_);
};

}  // namespace rankmeter::detail
