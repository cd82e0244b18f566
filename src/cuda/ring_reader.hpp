#pragma once

#include <vector>

#include "base/locks.hpp"
#include "cuda/api/resources.hpp"
#include "kernels/cuda/ring.hpp"

namespace rankmeter::detail::cuda {

/// The host's end of a `Ring`, and its memory. Thread-safe. Only making and dropping it call CUDA,
/// so it can still be read when the device has failed or a launch is held up.
///
/// The ring takes 40 KB of pinned memory, which a healthy write never touches. A histogram's NaN
/// does not come this way, and is seen when its copy has arrived.
class RingReader {
 public:
  RingReader();

  /// The address for kernels.
  [[nodiscard]] Ring* on_device() const { return on_device_; }

  [[nodiscard]] bool any() const { return observe(ring_.written) != observe(ring_.taken); }
  /// In the order in which the kernels ran.
  std::vector<SlotSighting> take();

 private:
  const PinnedMemory memory_;
  Ring& ring_;
  Ring* on_device_;
  Mutex mutex_;  // Lets one thread at a time take.
};

}  // namespace rankmeter::detail::cuda
