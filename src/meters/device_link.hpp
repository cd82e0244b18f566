#pragma once

#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/diagnostics.hpp"
#include "base/locks.hpp"
#include "meters/device.hpp"

namespace rankmeter::detail {

/// A logger's device, if it has one: from its construction, or else from the first value on one. It
/// keeps the device's failures from the trainer: after the first, device values are dropped and
/// host values go on. Thread-safe.
///
/// The device is `Options::device`; else the current one, if it has a context; else in Python
/// torch's current one, if every rank then has its own GPU and NCCL can be tried; else that of the
/// first CUDA value or device timer. A write that mixes two devices is refused, as is a device view
/// of pageable host memory. If the GPU is full when it is opened or a meter is made, device values
/// are lost until a later window finds room, and those reports are partial; if a graph captured
/// such a write, all later ones are.
class DeviceLink {
 public:
  DeviceLink(const DeviceBackend& backend, bool is_primary, Diagnostics& diagnostics);

  /// At construction, with `Options::device`. Throws if that device is missing or full.
  void open(std::optional<int> index);
  /// The same for the framework's selected device, unless there is one by now.
  void open_selected();
  /// Why this build cannot run on the device that was to be opened; or empty.
  [[nodiscard]] std::string unusable() const;

  /// Null if there is none.
  [[nodiscard]] Device* get() const { return device_.load(std::memory_order_acquire); }
  /// The same, but throws `std::runtime_error` in place of null.
  [[nodiscard]] Device& opened() const;
  /// The device's index, or else that of the framework's selected one.
  [[nodiscard]] std::optional<int> index() const;
  /// `DeviceBackend::identify` of that index; empty if there is none.
  [[nodiscard]] std::string identity() const;

  /// If there is no device, opens `holder` or else the current one, and waits for that. Throws
  /// `std::invalid_argument` if there can be none. One that is full is tried once in a window.
  void require(std::string_view name, std::optional<int> holder = {});
  /// Throws if the view makes no sense.
  static void check_form(std::string_view name, const View& view);
  /// Throws unless the view can be read, wherever it lives. A device view `require`s its device.
  void check(std::string_view name, const View& view);
  /// Throws `std::logic_error` if a graph is being captured. `what` completes "cannot …".
  void refuse_capture(std::string_view what, std::optional<Stream> stream);
  /// Makes room for that many meters and tracks. It may wait, but holds no lock meanwhile. A full
  /// card is no failure: a meter that gets no room loses its device values until it does.
  void reserve(Slot slots, Track tracks = 0);
  void retry_reserve();
  /// The number of slots that have room.
  [[nodiscard]] Slot reserved() const { return reserved_; }
  [[nodiscard]] Track reserved_tracks() const { return reserved_tracks_; }
  void write(std::span<const DeviceWrite> writes);
  void write(DeviceTensors tensors);
  /// Null, and counted as dropped, if there is no working device or the stream is another's.
  std::unique_ptr<DeviceTimer> start_timer(std::string_view name, Slot slot, Stream stream);
  /// Whether a slot from `first` to before `end` has lost a write for lack of room in its window,
  /// which this ends.
  bool take_losses(Slot first, Slot end);

  /// Whether any value was written to the device, and whether the device has failed.
  [[nodiscard]] bool used() const { return used_; }
  [[nodiscard]] bool failed() const { return failed_; }

  /// Calls `action(device)` if there is a working one. Only misuse is let through.
  template <typename Action>
  void attempt(Action&& action) {
    Device* device = get();
    if (device == nullptr || failed_) return;
    try {
      action(*device);
    } catch (const std::logic_error&) {
      throw;
    } catch (const std::exception& error) {
      fail(error);
    }
  }

 private:
  std::optional<int> locate(std::string_view name, const View& view) const;
  void attach(std::optional<int> index) RANKMETER_REQUIRES(mutex_);
  void attach_late(std::optional<int> index) RANKMETER_REQUIRES(mutex_);
  void make_room(Device* device, Slot slots);
  void drop(Slot slot, Stream stream);
  void fail(const std::exception& error);

  const DeviceBackend& backend_;
  const bool is_primary_;
  Diagnostics& diagnostics_;
  bool forbidden_ = false;  // By `no_device`. Set before any other thread has the logger.

  mutable Mutex mutex_{LockOrder::device_link};
  std::unique_ptr<Device> owned_ RANKMETER_GUARDED_BY(mutex_);
  std::string unusable_ RANKMETER_GUARDED_BY(mutex_);
  /// The device was too full to be opened in this window.
  bool postponed_ RANKMETER_GUARDED_BY(mutex_) = false;
  Slot slots_ RANKMETER_GUARDED_BY(mutex_) = 0;
  /// True if a graph lacks the write, and so every later window.
  std::map<Slot, bool> losses_ RANKMETER_GUARDED_BY(mutex_);

  std::atomic<Slot> reserved_ = 0;
  std::atomic<Track> tracks_ = 0;
  std::atomic<Track> reserved_tracks_ = 0;
  std::atomic<Device*> device_ = nullptr;  // Set once.
  std::atomic<bool> used_ = false;
  std::atomic<bool> failed_ = false;
};

}  // namespace rankmeter::detail
