#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "base/worker.hpp"
#include "meters/device_link.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter::detail {

/// Finds the rank whose GPU is fullest. Each rank gives a word to the header of a window's
/// all-reduce, and the highest word names that rank and its bytes.
///
/// The figure is the driver's, for the whole device: that is what runs out, and every rank with a
/// GPU has it. Only a rank without an open device takes an allocator's. A thread of its own looks
/// at each flush, and at the driver every second too, so that a word is at hand when it is needed.
///
/// An allocator's figure is the first that is known of `used_bytes`, `peak_reserved_bytes`,
/// `reserved_bytes` and `peak_allocated_bytes`, and may be a window old. A tie goes to the lowest
/// rank.
class FullestGpu {
 public:
  FullestGpu(int rank, int ranks, const DeviceBackend& backend, const DeviceLink& device);
  ~FullestGpu() { stop(); }

  /// Before the other calls. With a device, it waits a moment for the first figure.
  void start();
  /// Lets go of the framework's callback, and leaves a call that hangs behind.
  void stop();

  /// At a flush: this rank's word, from the latest figure. It asks for the next, and never waits.
  double word_at_flush();
  /// For the background thread: the same, but once in a run it waits a moment for the first figure.
  double word_before_exchange();
  /// For the background thread: sets the members `max_gpu_memory_*` from the highest word. On the
  /// primary `report` has its `gpu_memory` by now.
  void describe(double highest_word, Report& report);

 private:
  class Gauge;

  [[nodiscard]] double word_of(std::optional<std::int64_t> bytes) const;
  [[nodiscard]] std::optional<std::int64_t> driver_bytes_now() const;

  const int rank_;
  const int ranks_;
  const DeviceBackend& backend_;
  const DeviceLink& device_;
  const std::shared_ptr<Gauge> gauge_;  // Shared with the thread, which may outlive this.
  bool has_waited_ = false;
  Worker worker_{"rankmeter-full"};
};

}  // namespace rankmeter::detail
