#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/diagnostics.hpp"
#include "base/wait_limit.hpp"
#include "meters/meter_table.hpp"
#include "window/points/step_points.hpp"
#include "window/reduced_window.hpp"
#include "window/window.hpp"

namespace rankmeter::detail {

/// What one rank wrote in a window, with the host's and the device's parts merged. For the
/// background thread.
class LocalValues {
 public:
  /// Waits for the device. If that fails, it sets `window.device_lost` and keeps the host's part.
  LocalValues(Window& window, MeterTable& meters, const WaitLimit& limit, Diagnostics& diagnostics);

  /// The rows that were written, by ascending slot.
  [[nodiscard]] const std::vector<SlotRow>& rows() const { return window_.rows; }
  [[nodiscard]] const std::map<NameKey, Bins>& histograms() const { return histograms_; }
  [[nodiscard]] const OwnPoints& points() const { return points_; }
  [[nodiscard]] const wire::Sender& sender() const { return window_.sender; }

  /// An empty row for a slot that was not written, or is `no_slot`.
  [[nodiscard]] const Row& row(Slot slot) const;
  [[nodiscard]] std::optional<BadWrite> first_bad_write(Slot slot) const;
  [[nodiscard]] std::optional<BadWrite> first_bad_write(const NameKey& histogram) const;
  /// The number of values in the meters, and of histograms.
  [[nodiscard]] std::int64_t count() const;
  /// Appends this rank's share of those meters to an all-reduce. Returns how many it has written.
  std::size_t pack(const Roster& names, Reduction& into) const;

 private:
  void collect_device(MeterTable& meters, const WaitLimit& limit);

  Window& window_;
  std::vector<Slot> slots_;  // Those of `rows`, close together for the search.
  OwnPoints points_;
  std::map<NameKey, Bins> histograms_;
  std::map<NameKey, BadWrite> bad_histograms_;
};

}  // namespace rankmeter::detail
