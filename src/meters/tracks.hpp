// A meter that has `each_step` keeps a row for each tick, beside the window's. That is its track.
//
// A device keeps 32 steps of a track, and `step` queues their copy when they are full, so device
// memory does not depend on the window's length. Tracks are reduced on the host, since NCCL would
// need their number on every rank before the launch.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "meters/meter_table.hpp"

namespace rankmeter::detail {

/// The limits of a window: for each curve, and for a `TrackGroup`. A point takes about 700 bytes on
/// its way.
///
/// Steps that share a point give a warning, and have no spikes. A device timer's point is at the
/// step in which it was stopped, so that window's report waits for the timed work. A `rate`'s point
/// is over the GPU's own time for that step, from events on the stream of `step`.
inline constexpr std::size_t max_points = 8192;
inline constexpr std::size_t max_window_points = 1 << 20;

/// In a window, that many steps get a point of their own. The rest share one.
constexpr std::size_t points_for_each_of(std::size_t curves) {
  return curves * max_points > max_window_points ? max_window_points / curves : max_points;
}

/// What a tick turned out to be.
struct EndedTick {
  double tick = 0;
  std::int64_t step = 0;
  double time = 0;              // Of its end, in seconds since 1970.
  double training_seconds = 0;  // None if it ended no step.
  double seconds = 0;
  std::string note{};
  bool merged = false;  // It stands for several, up to this one.
  /// The device's time since the step before, in the stretches between pauses. A host that runs
  /// ahead spends next to none on most steps, and long on a few or in a pause.
  std::vector<std::shared_ptr<Pending<double>>> laps{};
};

/// Adds a tick to earlier ones. It takes the place and the time of one from `merged_tick` on.
void append(std::vector<EndedTick>& ticks, EndedTick ended, double merged_tick);

/// Rows that were taken from the device, or a timer's row.
struct TakenTicks {
  std::size_t number = 0;     // How many came before them in their window.
  PendingTickRows pending{};  // Until they have arrived.
  std::vector<TickRow> rows{};
};

/// One rank's tracks in one window.
struct TrackedWindow {
  std::vector<EndedTick> ticks{};
  /// For each group, the tick that stands for itself and all after it.
  std::array<double, track_groups> merged_ticks{infinity, infinity};
  std::vector<TickRow> on_host{};
  std::map<std::pair<Track, double>, Row> from_device{};
  std::deque<TakenTicks> on_the_way{};
  std::vector<TakenTicks> arrived{};
  std::size_t takes = 0;
  std::map<Track, std::size_t> takes_at_reset{};

  /// Waits for all that the device owes, and puts it in `from_device` and `ticks`. It may throw.
  void await_device(const WaitLimit& limit, MeterTable& meters);
  /// Moves the first of `on_the_way`, which has yielded those rows, to `arrived`. Sorting is left
  /// to the background, but for the rows of merged ticks, whose memory it saves.
  void receive_first(std::vector<TickRow> rows, MeterTable& meters);
  /// Adds rows of the take with that number to `from_device`.
  void sort_in(std::span<TickRow> rows, std::size_t take, MeterTable& meters);
  /// How many windows like this one may be in flight on the host.
  [[nodiscard]] std::size_t window_limit() const;
};

/// Collects a window's tracks from the host and the device. Thread-safe.
class Tracks {
 public:
  Tracks(MeterTable& meters, DeviceLink& device) : meters_(meters), device_(device) {}

  [[nodiscard]] bool any() const { return meters_.track_count() > 0; }
  /// Whether ticks should bring their notes, which a spike would quote.
  [[nodiscard]] bool need_notes() const { return meters_.any_has_spike(); }

  /// Adds a write on the host. The meter has a track.
  void add(MeterState& meter, const Moments& write, Stamp stamp) RANKMETER_REQUIRES(meter.lock);
  /// Adds a device timer's time, which is yet to come.
  void add_time(const MeterState& meter, Stamp stamp, std::unique_ptr<Pending<double>> seconds);
  /// Forgets what has been taken from the device for that track.
  void forget(Track track);

  /// These are for the thread that steps, if there are `any`. None waits for the device.
  void set_paused(bool paused);
  void end_tick(EndedTick ended, std::optional<Stream> stream);
  TrackedWindow end_window(std::optional<Stream> stream);

 private:
  void take_from_device(std::optional<Stream> stream);
  void take(DeviceAccumulator& accumulator, std::optional<Stream> stream);
  void end_laps(EndedTick& ended, std::optional<Stream> stream);
  void start_lap(Device& device, Stream stream);
  void stop_lap();

  MeterTable& meters_;
  DeviceLink& device_;
  WrittenSet written_;  // The tracks that have rows on the host.
  std::array<std::atomic<double>, track_groups> merged_ticks_{
      infinity, infinity};            // The window's, for writers.
  int untaken_ticks_ = 0;             // On the device.
  std::optional<Stream> lap_stream_;  // If the device times the step under way.
  std::vector<std::shared_ptr<Pending<double>>> ended_laps_;
  std::unique_ptr<DeviceTimer> lap_;  // Null in a pause.

  Mutex mutex_{LockOrder::device_link};
  TrackedWindow window_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
