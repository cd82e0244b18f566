// What a flush hands to the background thread.
#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "comm/communicator.hpp"
#include "meters/device.hpp"
#include "meters/histograms.hpp"
#include "meters/tracks.hpp"
#include "outages/turn.hpp"
#include "rankmeter/report.hpp"
#include "window/agreed_names.hpp"
#include "window/tick_log.hpp"

namespace rankmeter::detail {

/// What a flush has queued on the device.
struct DeviceWindow {
  PendingRows rows{};  // They do not wait for other ranks.
  /// The all-reduce, if it runs there.
  std::unique_ptr<Pending<Reduction>> reduced{};
};

using FutureReport = std::shared_future<std::shared_ptr<const Report>>;

/// One rank's part of a window.
struct Window {
  std::int64_t step = 0;
  double time = 0;
  Role role = Role::training;
  /// Its place among the collective windows. One that has none stays on this rank.
  std::optional<std::uint64_t> number{};
  WindowId since{};  // The collective window before it.
  Stamp end{};       // No write of this window has a later stamp, and no later write an earlier.
  TickLog ticks{};
  Progress progress{};
  wire::Sender sender{};
  std::shared_ptr<const Roster> roster{};  // Of its all-reduce. The reducer sets it.

  std::vector<SlotRow> rows{};  // The host's, until `LocalValues` merges the device's in.
  std::vector<WaitingHistogram> histograms{};
  TrackedWindow tracked{};
  DeviceWindow device{};
  bool device_lost = false;       // The device has failed, and its values are missing.
  bool lacked_room = false;       // It was full, and some are.
  bool wants_comparison = false;  // Of the ranks' timers.
  double fullest_gpu = -1;        // This rank's word for that maximum of the header.

  std::promise<std::shared_ptr<const Report>> report{};
};

inline Turn turn_of(const Window& window) { return {window.since, window.step, window.role}; }
inline bool lacks_values(const Window& window) { return window.device_lost || window.lacked_room; }

}  // namespace rankmeter::detail
