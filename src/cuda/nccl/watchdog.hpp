#pragma once

#include "base/wait_limit.hpp"
#include "base/worker.hpp"
#include "cuda/nccl/communicator.hpp"
#include "window/window.hpp"

namespace rankmeter::detail::cuda {

/// Who is late when an all-reduce is.
inline constexpr std::string_view nccl_and_peers = "NCCL or the other ranks";

/// Aborts NCCL when an all-reduce fails or is late, which frees the trainer's stream.
///
/// The background thread cannot be relied on for that. It calls the communicator, which may need
/// Python's GIL, and the trainer may hold the GIL in a launch that waits behind that all-reduce.
/// The thread here runs nobody else's code, and takes no lock that is held during a launch.
class NcclWatchdog {
 public:
  NcclWatchdog(const WaitLimit& device_limit, const WaitLimit& peer_limit)
      : device_limit_(device_limit), peer_limit_(peer_limit) {}

  /// Takes over the waits for a window that has an all-reduce, and leaves in it results that pass
  /// their outcome on. For the thread that flushes.
  void watch(DeviceWindow& window, Nccl& nccl);
  /// Waits for the windows that are being watched.
  void stop() { worker_.stop(); }

 private:
  const WaitLimit& device_limit_;
  const WaitLimit& peer_limit_;
  Worker worker_{"rankmeter-nccl"};
};

}  // namespace rankmeter::detail::cuda
