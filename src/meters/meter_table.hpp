#pragma once

#include <array>
#include <atomic>
#include <cassert>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/locks.hpp"
#include "meters/device_link.hpp"
#include "meters/name_key.hpp"
#include "meters/sighting_list.hpp"
#include "meters/written_set.hpp"
#include "rankmeter/meter.hpp"

namespace rankmeter::detail {

/// Vectors may have so many elements that each gets fewer points than other meters do.
enum TrackGroup : std::uint8_t { of_elements, of_others, track_groups };
/// By its name, since all ranks must agree: `<name>/<i>` is an element.
TrackGroup group_of(std::string_view name);

/// A meter, and the accumulator for its values in host memory.
struct MeterState {
  // These never change.
  std::string name{};
  MeterOptions options{};
  Slot slot = no_slot;
  bool muted = true;  // It does nothing on this rank.
  bool plain = true;  // It keeps nothing but its row's sums and extremes.
  Keeps keeps{};
  Track track = no_track;
  TrackGroup group = of_others;
  WrittenSet* written = nullptr;  // Its table's.

  // On cache lines of their own, since the background thread reads the above during writes.
  alignas(64) SpinLock lock{};
  Row row RANKMETER_GUARDED_BY(lock){};
  std::vector<TickRow> tick_rows RANKMETER_GUARDED_BY(lock){};  // Its track, by ascending tick.

  /// Every write goes through this, or the flush would pass the row by.
  Row& row_to_write() RANKMETER_REQUIRES(lock) {
    written->insert(slot);
    return row;
  }
};

/// The meters `<name>/0`, `<name>/1` and so on, which `write_each` fills.
struct Elements {
  std::vector<MeterState*> meters{};
  /// The indices at which a run of meters ends whose slots follow each other, and so their tracks.
  std::vector<std::size_t> run_ends{};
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

  /// Finds or makes at least `count` elements, with the options of the meter of that name, which
  /// is made too. If any cannot be, none is made.
  std::shared_ptr<const Elements> elements(std::string_view name, std::size_t count,
                                           std::optional<Stream> stream);
  /// Those that were made so far, or null.
  std::shared_ptr<const Elements> elements(const MeterState& vector);

  /// It takes no lock.
  MeterState& at(Slot slot) {
    assert(slot >= 0 && slot < size());
    const auto place = static_cast<std::size_t>(slot);
    return (*chunks_[place / chunk_size])[place % chunk_size];
  }
  MeterState& on_track(Track track);
  [[nodiscard]] Track track_count() const { return track_count_; }
  [[nodiscard]] std::size_t track_count(TrackGroup group) const { return group_sizes_[group]; }
  [[nodiscard]] bool any_has_spike() const { return any_has_spike_; }
  [[nodiscard]] bool any_rate_has_track() const { return any_rate_has_track_; }
  [[nodiscard]] bool any_vector() const { return any_vector_; }
  [[nodiscard]] Slot size() const { return size_; }
  /// Ends the host's window of those slots, and returns the rows that were written, by ascending
  /// slot. It visits no other.
  std::vector<SlotRow> take_rows(Slot first, Slot end);
  /// The first non-finite write of each row on the host.
  SightingList& sightings() { return sightings_; }

 private:
  static constexpr std::size_t chunk_size = 128;
  using Chunk = std::array<MeterState, chunk_size>;

  /// Null if another thread has taken that slot meanwhile.
  MeterState* add(Slot slot, std::string_view name, MeterOptions options);

  const bool is_primary_;
  DeviceLink& device_;
  SightingList sightings_;
  WrittenSet written_;
  Mutex mutex_;
  /// A meter is set up under the lock, before `size_` counts it.
  std::array<std::unique_ptr<Chunk>, (max_meters + chunk_size - 1) / chunk_size> chunks_;
  std::unordered_map<std::string_view, MeterState*> by_name_ RANKMETER_GUARDED_BY(mutex_);
  std::vector<MeterState*> by_track_ RANKMETER_GUARDED_BY(mutex_);
  std::unordered_map<Slot, std::shared_ptr<const Elements>> elements_ RANKMETER_GUARDED_BY(mutex_);
  std::atomic<Slot> size_ = 0;
  std::atomic<Track> track_count_ = 0;
  std::array<std::atomic<std::size_t>, track_groups> group_sizes_{};
  std::atomic<bool> any_vector_ = false;
  std::atomic<bool> any_has_spike_ = false;
  std::atomic<bool> any_rate_has_track_ = false;
};

/// For messages, as in `kind=mean, reduce=true`.
std::string describe(const MeterOptions& options);

/// A meter's key, and the options in one.
NameKey key_of(const MeterState& meter);
MeterOptions options_of(const NameKey& key);

}  // namespace rankmeter::detail
