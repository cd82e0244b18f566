#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/locks.hpp"
#include "meters/device_link.hpp"
#include "meters/sighting_list.hpp"
#include "rankmeter/meter.hpp"

namespace rankmeter::detail {

inline constexpr std::size_t max_meters = 100'000;

/// A meter, and the accumulator for its values in host memory.
struct MeterState {
  // These four never change.
  std::string name{};
  MeterOptions options{};
  Slot slot = -1;
  bool muted = true;  // It does nothing on this rank.

  SpinLock lock{};
  Row row RANKMETER_GUARDED_BY(lock){};
};

/// This rank's meters, which never move or go away. Thread-safe. Its lock is never held over a
/// wait, so Python can find a meter without giving up the GIL.
class MeterTable {
 public:
  MeterTable(bool is_primary, DeviceLink& device) : is_primary_(is_primary), device_(device) {}

  /// Null if there is none.
  MeterState* find(std::string_view name);
  /// Throws unless `more` new meters, `name` among them, can be made now.
  void check_new(std::string_view name, std::size_t more, std::optional<Stream> stream);
  /// Finds or makes the meter. Options that differ from an existing meter's are misuse. A new one
  /// may wait for room on the device.
  MeterState& get(std::string_view name, std::optional<MeterOptions> options = {});

  MeterState& at(Slot slot);
  [[nodiscard]] Slot size() const { return size_; }
  /// Ends the host's window of those slots, and returns the rows that were written.
  std::vector<SlotRow> take_rows(Slot first, Slot end);
  /// The first non-finite write of each row on the host.
  SightingList& sightings() { return sightings_; }

 private:
  /// Null if another thread has taken that slot meanwhile.
  MeterState* add(Slot slot, std::string_view name, MeterOptions options);

  const bool is_primary_;
  DeviceLink& device_;
  SightingList sightings_;
  Mutex mutex_;
  std::deque<MeterState> meters_ RANKMETER_GUARDED_BY(mutex_);
  std::unordered_map<std::string_view, MeterState*> by_name_ RANKMETER_GUARDED_BY(mutex_);
  std::atomic<Slot> size_ = 0;  // Of `meters_`.
};

/// For messages, as in `kind=mean, reduce=true`.
std::string describe(MeterOptions options);

}  // namespace rankmeter::detail
