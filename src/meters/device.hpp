// The seam to a GPU: its accumulator, and its clock and memory. What all-reduces a window on a GPU
// is a `Reducer`, in src/window.
//
// All of it is thread-safe. No call changes the caller's current device, and none waits for the
// device unless it says so, or a stream's queue is full. Misuse is a `std::logic_error`; any other
// exception means that the device failed.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/wait_limit.hpp"
#include "kernels/common/bins.hpp"
#include "kernels/common/figures.hpp"
#include "kernels/common/row.hpp"
#include "meters/sighting.hpp"
#include "rankmeter/progress.hpp"
#include "rankmeter/view.hpp"

namespace rankmeter::detail {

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

/// Waits for a device's result. Throws `std::runtime_error` if it fails or is late.
template <typename T>
T await(Pending<T>& pending, const WaitLimit& limit, std::string_view who = "the GPU") {
  if (!limit.wait([&](auto slice) { return pending.wait(slice); })) {
    throw std::runtime_error(limit.lateness(who));
  }
  return pending.take();
}

/// Meters are numbered from 0 in the order in which this rank made them.
using Slot = std::int32_t;
inline constexpr Slot no_slot = -1;

struct SlotRow {
  Slot slot = 0;
  Row row{};
};

/// The rows that were written on the device, by ascending slot.
using PendingRows = std::unique_ptr<Pending<std::vector<SlotRow>>>;

/// The meters that keep a row for each step are also numbered among themselves, from 0.
using Track = std::int32_t;
inline constexpr Track no_track = -1;

/// A device has rows for that many ticks of each track, which it uses round and round.
inline constexpr int device_ticks = 32;

/// What was written to one track in one tick.
struct TickRow {
  Track track = 0;
  double tick = 0;
  Row row{};
};

/// Those that were written on the device, in any order.
using PendingTickRows = std::unique_ptr<Pending<std::vector<TickRow>>>;

/// One write in which the values, the weight or both are in device memory.
struct DeviceWrite {
  Slot slot = 0;
  Kind kind = Kind::mean;
  const View* values = nullptr;  // Not empty. If null, they were on the host and gave `moments`.
  Moments moments{};
  /// One element; or, if `values` has more, as many in the same shape, with strides that may be 0.
  /// If null, `weight` counts.
  const View* device_weight = nullptr;
  double weight = 1;
  Stamp stamp{};
  Track track = no_track;
  /// `values` has one dimension, and its element i is a write of its own: to `slot + i`, and to
  /// `track + i` if there is a track. All have that kind and stamp.
  bool each = false;
};

/// The stream that a write is queued on: that of its values, or else that of its weight.
inline Stream stream_of(const DeviceWrite& write) {
  return (write.values != nullptr ? write.values : write.device_weight)->stream;
}

/// A meter that a write of many tensors goes to, or none.
struct DeviceTarget {
  Slot slot = no_slot;
  Track track = no_track;
  Kind kind = Kind::mean;
};

/// A `TensorWrite` in device memory.
struct DeviceTensor {
  const View* values = nullptr;  // Not empty.
  double order = 0;              // Of its stamp. These ascend.
  double weight = 1;
  bool figures = true;
  bool masks = false;
  DeviceTarget meter{};
  DeviceTarget masked{};
  DeviceTarget checksum{};
};

/// The device's part of a `TensorWrites`, or of a sum of squares.
struct DeviceTensors {
  std::vector<DeviceTensor> tensors{};
  Stream stream = nullptr;
  Stamp stamp{};                       // Of the total, which follows the tensors in their tick.
  const View* device_scale = nullptr;  // If null, `scale` counts.
  double scale = 1;
  bool overflows_expected = false;
  double overflow_share = 1;
  DeviceTarget total{};
  DeviceTarget overflows{};
  Total on_host{};            // What the host's tensors add to those two.
  double* squares = nullptr;  // In device memory. It gets `squares_of_all`, in place of a total.
};

/// Which meters a flush ends the window of, and where its device work goes.
struct FlushRequest {
  Slot first = 0;  // The slots from `first` to before `end`.
  Slot end = 0;
  std::optional<Stream> stream{};
};

/// Reads values in device memory, in stream order.
class DeviceAccumulator {
 public:
  virtual ~DeviceAccumulator() = default;

  /// Makes room for that many meters. May wait.
  virtual void reserve(Slot slots) = 0;
  /// The same for tracks.
  virtual void reserve_tracks(Track tracks) = 0;
  /// Whether a graph is being captured on `stream`, by default on the last one written on.
  virtual bool capturing(std::optional<Stream> stream) = 0;
  /// Before a close, when the caller may have destroyed its streams: calls that name none no longer
  /// use the last one written on, unless a graph has captured a write.
  virtual void forget_streams() = 0;

  /// The views have been checked. A write that a graph replays takes its stamp from `step`.
  virtual void write(std::span<const DeviceWrite> writes) = 0;
  virtual void write(const DeviceTensors& tensors) = 0;
  /// Forgets the values of `count` meters whose slots and tracks follow each other, but for the
  /// ticks that have been taken.
  virtual void reset(Slot slot, Track track, int count) = 0;
  /// Gives the stamp of the replays from now on. Called at the end of each step and flush.
  virtual void step(Stamp next, std::optional<Stream> stream) = 0;
  /// How many flushes of that many slots may be in flight without an allocation.
  [[nodiscard]] virtual std::size_t window_limit(Slot slots) const = 0;
  virtual PendingRows flush(const FlushRequest& request) = 0;
  /// Takes and empties the rows of the first `tracks`, after all earlier writes as a flush does. It
  /// must be called once in `device_ticks`. It may wait when it needs more memory.
  virtual PendingTickRows take_ticks(Track tracks, std::optional<Stream> stream) = 0;

  /// These two may wait when they need more memory. A snapshot is the elements in row-major order.
  /// A histogram may be awaited and taken by several threads. Its `edges` are as for `bin`.
  virtual std::unique_ptr<Pending<Bins>> histogram(const View& values,
                                                   std::span<const double> edges) = 0;
  virtual std::unique_ptr<Pending<std::vector<std::byte>>> snapshot(const View& values) = 0;

  /// Each row's first non-finite write of a window, once the device has run it. These two make no
  /// call to the device and wait for no launch, so they still work when it has failed.
  [[nodiscard]] virtual bool has_sightings() const = 0;
  virtual std::vector<SlotSighting> take_sightings() = 0;
  /// Whether work that was queued before a write, step or flush has yet to end. It touches no
  /// stream, waits half a second at most, and does not throw.
  virtual bool busy() = 0;
};

/// A timing that has begun on a stream. Dropping it cancels it.
class DeviceTimer {
 public:
  virtual ~DeviceTimer() = default;
  virtual void stop() = 0;
  /// In place of `stop`, for a caller that wants the seconds too.
  virtual std::unique_ptr<Pending<double>> stop_and_follow() = 0;
};

struct DeviceTime {
  Slot slot = 0;
  double seconds = 0;
};

/// Measures a device: how long its work takes, and how full its memory is.
class DeviceMonitor {
 public:
  virtual ~DeviceMonitor() = default;

  /// Null if the stream is not this device's.
  virtual std::unique_ptr<DeviceTimer> start_timer(Slot slot, Stream stream) = 0;
  /// The stopped timers whose work has ended since the last call. Neither this nor the next counts
  /// those of `no_slot`.
  virtual std::vector<DeviceTime> finished_timers() = 0;
  virtual std::size_t unfinished_timers() = 0;

  /// The driver's figure. May wait, so it is for a background thread.
  virtual GpuMemory memory() = 0;
};

struct Device {
  int index = 0;
  std::shared_ptr<DeviceMonitor> monitor{};  // Its running timers share it.
  std::unique_ptr<DeviceAccumulator> accumulator{};
};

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

/// How devices are found and opened.
struct DeviceBackend {
  /// That device, or the current one if it has a context, or else null. Throws `UnusableDevice`,
  /// `FullDevice`, or another `std::runtime_error` if the device is missing or fails.
  std::function<std::unique_ptr<Device>(std::optional<int>)> open{};
  /// The device that holds this address, or `any_device`; nothing if no device can read it.
  std::function<std::optional<int>(const void*)> locate_memory{};
  /// Equal on two ranks exactly when they count as sharing a GPU, and empty if there is no such
  /// device. Makes no context.
  std::function<std::string(int)> identify{};
  /// As `DeviceAccumulator::capturing`, for a device that could not be opened. Makes no context.
  bool (*is_capturing)(Stream) = [](Stream) { return false; };
  /// From now on, no call of the calling thread breaks another thread's graph capture.
  void (*ignore_captures)() = [] {};
  /// A framework's current device, which may have no context yet.
  std::optional<int> selected{};
  /// The figures of a framework's allocator on that device; empty while it is not in use.
  std::function<GpuMemory(int)> allocator_memory{};
  /// What the driver calls that device, or nothing. Makes no context.
  std::string (*name_of)(int) = [](int) { return std::string(); };
};

}  // namespace rankmeter::detail
