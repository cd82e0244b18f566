// What the core is given from outside. It names no back end itself, and tests give it doubles.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/device.hpp"
#include "core/diagnostics.hpp"
#include "rankmeter/options.hpp"

namespace rankmeter::detail {

struct Clock {
  /// For durations.
  std::function<Seconds()> steady = [] {
    return Seconds(std::chrono::steady_clock::now().time_since_epoch());
  };
  /// Seconds since 1970.
  std::function<double()> wall = [] {
    return Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
  };
};

struct Backends {
  /// On the primary: the built-in sinks that the options ask for. Throws `std::runtime_error` if
  /// the folder cannot be written.
  std::function<std::vector<std::shared_ptr<Sink>>(const Options&, std::shared_ptr<Diagnostics>)>
      open_sinks{};
  /// That device, or the current one if it has a context, or else null. Throws `UnusableDevice`,
  /// `FullDevice`, or another `std::runtime_error` if the device is missing or fails.
  std::function<std::unique_ptr<Device>(std::optional<int>)> open_device{};
  /// The device that holds this address, or `any_device`; nothing if no device can read it.
  std::function<std::optional<int>(const void*)> locate_memory{};
  /// Equal on two ranks exactly when NCCL would refuse them for sharing a GPU, and empty if there
  /// is no such device. Makes no context.
  std::function<std::string(int)> identify_device{};
  /// As `Device::capturing`, for a device that could not be opened. Makes no context.
  bool (*is_capturing)(Stream) = [](Stream) { return false; };
  /// From now on, no CUDA call of the calling thread breaks another thread's graph capture.
  void (*ignore_captures)() = [] {};
  /// Prints one warning of that rank's.
  std::function<void(int rank, std::string_view message)> print_warning{};
  Clock clock{};
  /// A framework's current device, which may have no context yet.
  std::optional<int> selected_device{};
  /// The figures of a framework's allocator on that device; empty while it is not in use.
  std::function<GpuMemory(int)> allocator_memory{};
  /// For `rankmeter.compat.imaginaire`, where nothing is collective before the first flush of a
  /// reduced meter: the ranks meet then, on the host transport, and the device is opened at the
  /// first value that lives on one.
  bool on_demand = false;
};

/// The real ones, from src/assembly.cpp.
Backends default_backends();

}  // namespace rankmeter::detail
