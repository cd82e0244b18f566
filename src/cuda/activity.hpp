#pragma once

#include <future>
#include <vector>

#include "base/locks.hpp"
#include "cuda/api/resources.hpp"

namespace rankmeter::detail::cuda {

/// Whether the device still has work from before the logger's latest calls. It asks only events of
/// its own: a stream may have been destroyed, and a query would break its capture.
class Activity {
 public:
  /// Needs a `Scope`. The events, which no graph captures, must outlive it. Dropping it waits for a
  /// question that the driver has not answered.
  explicit Activity(std::vector<const Event*> events);

  /// Also watches what is on `stream` now, in place of the last such mark. One thread at a time.
  void mark(cudaStream_t stream) noexcept;
  /// Thread-safe, and needs no `Scope`. Waits half a second at most. False if the device has
  /// failed.
  bool busy();

 private:
  [[nodiscard]] bool ask() const;

  CUctx_st* const context_ = current_context();
  const Event mark_;
  std::vector<const Event*> events_;
  Mutex mutex_;
  std::shared_future<bool> answer_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail::cuda
