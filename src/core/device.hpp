// The seam to a GPU: the accumulator for values in its memory, and NCCL.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/communicator.hpp"
#include "kernels/row.hpp"
#include "rankmeter/view.hpp"

namespace rankmeter::detail {

class Peers;

/// This build cannot run on a GPU that is there. The text gives the cause and the remedy.
class UnusableDevice : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// There is no memory to open a GPU with. There may be later.
class FullDevice : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// In place of a device's index, for memory that every device can read: managed or pinned.
inline constexpr int any_device = -2;

/// A result that a device will deliver. Any thread may wait for it, without breaking another
/// thread's graph capture, and may drop it at any time, also after the `Device` is gone.
template <typename T>
class Pending {
 public:
  virtual ~Pending() = default;
  /// Waits about `slice` at most, without spinning. Throws if the result will never come.
  virtual bool wait(std::chrono::nanoseconds slice) = 0;
  /// Once, after `wait` has returned true.
  virtual T take() = 0;
};

/// Meters are numbered from 0 in the order in which this rank made them.
using Slot = std::int32_t;

struct SlotRow {
  Slot slot = 0;
  Row row{};
};

/// One write in which the values, the weight or both are in device memory.
struct DeviceWrite {
  Slot slot = 0;
  Kind kind = Kind::mean;
  const View* values = nullptr;  // Not empty. If null, they were on the host and gave `summary`.
  Summary summary{};
  const View* device_weight = nullptr;  // One element. If null, `weight` counts.
  double weight = 1;
  Stamp stamp{};
};

/// The stream that a write is queued on: that of its values, or else that of its weight.
inline Stream stream_of(const DeviceWrite& write) {
  return (write.values != nullptr ? write.values : write.device_weight)->stream;
}

/// One agreed name in the all-reduce.
struct WireEntry {
  Slot slot = -1;  // -1 where this rank has no such meter.
  Kind kind = Kind::mean;
};

/// What a flush all-reduces through NCCL: the header, and for each entry the `wire::pack` of its
/// host row merged with its device row.
struct NcclPart {
  std::array<double, wire::header_sums> header_sums{};
  std::array<double, wire::header_maxima> header_maxima{};
  std::span<const WireEntry> entries{};
  std::span<const SlotRow> host_rows{};  // By ascending slot.
};

struct DeviceFlush {
  Slot first = 0;  // The windows of the slots from `first` to before `end` are ended.
  Slot end = 0;
  std::optional<Stream> stream{};
  std::optional<NcclPart> nccl{};
};

struct DeviceWindow {
  /// The rows that were written on the device, by ascending slot. They do not wait for NCCL.
  std::unique_ptr<Pending<std::vector<SlotRow>>> rows{};
  /// The result of the `NcclPart`, if there was one.
  std::unique_ptr<Pending<Reduction>> reduced{};
};

/// A timing that has begun on a stream. Dropping it cancels it.
class DeviceTimer {
 public:
  virtual ~DeviceTimer() = default;
  virtual void stop() = 0;
};

struct DeviceTime {
  Slot slot = 0;
  double seconds = 0;
};

/// Thread-safe. No call changes the caller's current device, and none waits for the device unless
/// it says so, or a stream's queue is full. Misuse is a `std::logic_error`; any other exception
/// means that the device failed.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual int index() const = 0;
  /// Ready when all that anyone has queued on the device so far has ended. It may be dropped.
  virtual std::future<void> synchronize() = 0;

  /// Collective; waits, `timeout` at most. Sets NCCL up and checks it on known values. Every rank
  /// returns the same: nothing if NCCL works, or else why not.
  virtual std::optional<std::string> connect_nccl(Peers& peers, Seconds timeout) = 0;
  /// Frees the streams that wait in our NCCL calls. From any thread; idempotent. A flush that races
  /// with it still delivers its rows, and its `reduced` throws.
  virtual void abort_nccl() noexcept = 0;

  /// Makes room for that many meters. May wait.
  virtual void reserve(Slot slots) = 0;
  /// Whether a graph is being captured on `stream`, by default on the last one written on.
  virtual bool capturing(std::optional<Stream> stream) = 0;
  /// Before a close, when the caller may have destroyed its streams: calls that name none no longer
  /// use the last one written on, unless a graph has captured a write.
  virtual void forget_streams() {}

  /// The views have been checked. A write that a graph replays takes its stamp from `step`.
  virtual void write(std::span<const DeviceWrite> writes) = 0;
  virtual void reset(Slot slot) = 0;
  /// Gives the stamp of the replays from now on. Called at the end of each step and flush.
  virtual void step(Stamp next, std::optional<Stream> stream) = 0;
  /// How many windows of that many slots may be in flight on the host transport without a wait.
  [[nodiscard]] virtual std::size_t window_limit(Slot slots) const = 0;
  virtual DeviceWindow flush(const DeviceFlush& request) = 0;

  /// These two may wait when they need more memory. A snapshot is the elements in row-major order.
  virtual std::unique_ptr<Pending<Bins>> histogram(const View& values) = 0;
  virtual std::unique_ptr<Pending<std::vector<std::byte>>> snapshot(const View& values) = 0;

  /// Null if the stream is not this device's.
  virtual std::unique_ptr<DeviceTimer> start_timer(Slot slot, Stream stream) = 0;
  /// The stopped timers whose work has ended since the last call.
  virtual std::vector<DeviceTime> finished_timers() = 0;
  virtual std::size_t unfinished_timers() = 0;

  /// The driver's figure. May wait, so it is for a background thread.
  virtual GpuMemory memory() = 0;
};

/// The most windows that are in flight at once.
inline constexpr std::size_t nccl_window_limit = 4;
inline constexpr std::size_t host_window_limit = 256;

}  // namespace rankmeter::detail
