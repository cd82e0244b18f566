#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/device_link.hpp"
#include "core/meter_state.hpp"
#include "core/names.hpp"

namespace rankmeter::detail {

inline constexpr std::size_t max_meters = 100'000;

/// This rank's meters, which never move or go away. Thread-safe.
class MeterTable {
 public:
  MeterTable(bool is_primary, Names& names, DeviceLink& device)
      : is_primary_(is_primary), names_(names), device_(device) {}

  /// Null if there is none.
  MeterState* find(std::string_view name);
  /// Throws unless `more` new meters, `name` among them, can be made now.
  void check_new(std::string_view name, std::size_t more, std::optional<Stream> stream);
  /// Finds or makes the meter. Options that differ from an existing meter's are misuse.
  MeterState& get(std::string_view name, std::optional<MeterOptions> options = {});

  MeterState& at(Slot slot);
  [[nodiscard]] Slot size() const { return size_; }
  /// Ends the host's window of those slots, and returns the rows that were written.
  std::vector<SlotRow> take_rows(Slot first, Slot end);

 private:
  bool is_primary_;
  Names& names_;
  DeviceLink& device_;
  std::mutex making_;  // Held by whoever makes a meter, which may wait for the device.
  std::mutex mutex_;   // Guards what follows. Taken after `making_`, and never held over a wait.
  std::deque<MeterState> meters_;
  std::unordered_map<std::string_view, MeterState*> by_name_;
  std::atomic<Slot> size_ = 0;  // Grows once a meter is declared and has room on the device.
};

/// For messages, as in `kind=mean, reduce=true`.
std::string describe(MeterOptions options);

}  // namespace rankmeter::detail
