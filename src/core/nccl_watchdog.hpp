#pragma once

#include "core/deadline.hpp"
#include "core/device.hpp"
#include "core/worker.hpp"

namespace rankmeter::detail {

/// Aborts NCCL when an all-reduce fails or is late, which frees the trainer's stream.
///
/// The background thread cannot be relied on for that. It calls the communicator, which may need
/// Python's GIL, and the trainer may hold the GIL in a launch that waits behind that all-reduce.
/// The thread here runs nobody else's code, and takes no lock that is held during a launch.
class NcclWatchdog {
 public:
  NcclWatchdog(const Patience& device_patience, const Patience& peer_patience)
      : device_patience_(device_patience), peer_patience_(peer_patience) {}

  /// Takes over the waits for a window that has an all-reduce, and leaves in it results that pass
  /// their outcome on. For the thread that flushes.
  void watch(DeviceWindow& window, Device& device);
  /// Waits for the windows that are being watched.
  void stop() { worker_.stop(); }

 private:
  const Patience& device_patience_;
  const Patience& peer_patience_;
  Worker worker_{"rankmeter-nccl"};
};

}  // namespace rankmeter::detail
