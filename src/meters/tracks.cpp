#include "meters/tracks.hpp"

#include <algorithm>
#include <cassert>

namespace rankmeter::detail {
namespace {

/// What the rows of all windows in flight may take, while a peer is late.
constexpr std::size_t max_bytes_in_flight = std::size_t{1} << 30;

/// A timer's seconds, as the row of one tick.
class TimerRow final : public Pending<std::vector<TickRow>> {
 public:
  TimerRow(const MeterState& meter, Stamp stamp, std::unique_ptr<Pending<double>> seconds)
      : track_(meter.track), keeps_(meter.keeps), stamp_(stamp), seconds_(std::move(seconds)) {}

  bool wait(std::chrono::nanoseconds slice) override { return seconds_->wait(slice); }
  std::vector<TickRow> take() override {
    TickRow timed{track_, stamp_.tick};
    add(timed.row, moments_of(seconds_->take(), 1, keeps_.squares), keeps_, stamp_);
    return {timed};
  }

 private:
  Track track_;
  Keeps keeps_;
  Stamp stamp_;
  std::unique_ptr<Pending<double>> seconds_;
};

}  // namespace

void append(std::vector<EndedTick>& ticks, EndedTick ended, double merged_tick) {
  if (!ticks.empty() && ticks.back().tick >= merged_tick) {
    ended.training_seconds += ticks.back().training_seconds;
    ended.seconds += ticks.back().seconds;
    ended.merged = true;
    ended.laps.clear();
    ticks.pop_back();
  }
  ticks.push_back(std::move(ended));
}

void TrackedWindow::await_device(const WaitLimit& limit, MeterTable& meters) {
  while (!on_the_way.empty()) receive_first(await(*on_the_way.front().pending, limit), meters);
  for (TakenTicks& taken : std::exchange(arrived, {})) sort_in(taken.rows, taken.number, meters);
  for (EndedTick& tick : ticks) {
    double seconds = 0;
    for (const auto& lap : std::exchange(tick.laps, {})) seconds += await(*lap, limit);
    if (seconds > 0) tick.training_seconds = seconds;
  }
}

void TrackedWindow::receive_first(std::vector<TickRow> rows, MeterTable& meters) {
  const std::size_t number = on_the_way.front().number;
  on_the_way.pop_front();
  if (const double merged = std::ranges::min(merged_ticks); merged < infinity) {
    const auto late =
        std::ranges::partition(rows, [&](const TickRow& row) { return row.tick < merged; });
    sort_in(late, number, meters);
    rows.erase(late.begin(), late.end());
  }
  if (!rows.empty()) arrived.push_back({.number = number, .rows = std::move(rows)});
}

void TrackedWindow::sort_in(std::span<TickRow> rows, std::size_t take, MeterTable& meters) {
  const auto order = [](const TickRow& row) { return std::pair(row.track, row.tick); };
  if (!std::ranges::is_sorted(rows, {}, order)) std::ranges::sort(rows, {}, order);
  const MeterState* meter = nullptr;
  auto kept = from_device.end();
  for (const auto& [track, tick, row] : rows) {
    const auto reset = takes_at_reset.find(track);
    if (reset != takes_at_reset.end() && take < reset->second) continue;
    if (meter == nullptr || meter->track != track) meter = &meters.on_track(track);
    const std::pair place(track, std::min(tick, merged_ticks[meter->group]));
    if (kept == from_device.end() || kept->first != place)
      kept = from_device.try_emplace(place).first;
    TickCount counted = kept->second.ticks;
    if (row.ticks.count > 0) count_tick(counted, tick);
    merge(kept->second, row, meter->keeps);
    kept->second.ticks = counted;
  }
}

std::size_t TrackedWindow::window_limit() const {
  std::size_t rows = on_host.capacity() + from_device.size();
  for (const TakenTicks& taken : arrived) rows += taken.rows.capacity();
  return std::max<std::size_t>(max_bytes_in_flight / (rows * sizeof(TickRow) + 1), 2);
}

void Tracks::add(MeterState& meter, const Moments& write, Stamp stamp) {
  assert(meter.track != no_track);
  const double tick =
      std::min(stamp.tick, merged_ticks_[meter.group].load(std::memory_order_relaxed));
  written_.insert(meter.track);
  std::vector<TickRow>& rows = meter.tick_rows;
  if (rows.empty() || rows.back().tick < tick) rows.push_back({meter.track, tick});
  detail::add(rows.back().row, write, meter.keeps, stamp);
}

void Tracks::add_time(const MeterState& meter, Stamp stamp,
                      std::unique_ptr<Pending<double>> seconds) {
  auto row = std::make_unique<TimerRow>(meter, stamp, std::move(seconds));
  const Lock lock(mutex_);
  window_.on_the_way.push_back({window_.takes++, std::move(row)});
}

void Tracks::forget(Track track) {
  const Lock lock(mutex_);
  window_.from_device.erase(window_.from_device.lower_bound({track, -infinity}),
                            window_.from_device.upper_bound({track, infinity}));
  if (window_.takes > 0) window_.takes_at_reset[track] = window_.takes;
}

void Tracks::end_tick(EndedTick ended, std::optional<Stream> stream) {
  if (meters_.any_rate_has_track()) end_laps(ended, stream);
  {
    const Lock lock(mutex_);
    std::vector<EndedTick>& ticks = window_.ticks;
    append(ticks, std::move(ended), std::ranges::max(window_.merged_ticks));
    for (const TrackGroup group : {of_elements, of_others}) {
      double& merged = window_.merged_ticks[group];
      if (merged == infinity && ticks.size() >= points_for_each_of(meters_.track_count(group))) {
        merged_ticks_[group] = merged = ticks.back().tick + 1;
      }
    }
  }
  if (++untaken_ticks_ == device_ticks) take_from_device(stream);
}

void Tracks::set_paused(bool paused) {
  if (!lap_stream_ || paused == !lap_) return;
  const Stream stream = *std::exchange(lap_stream_, std::nullopt);
  device_.attempt([&](Device& device) {
    if (device.accumulator->capturing(stream)) return;
    lap_stream_ = stream;
    paused ? stop_lap() : start_lap(device, stream);
  });
}

void Tracks::end_laps(EndedTick& ended, std::optional<Stream> stream) {
  if (ended.training_seconds == 0) return;
  const bool is_timed = std::exchange(lap_stream_, std::nullopt) == stream;
  device_.attempt([&](Device& device) {
    if (!stream || device.accumulator->capturing(stream)) return;
    if (is_timed) {
      stop_lap();
      ended.laps = ended_laps_;
    }
    start_lap(device, *stream);
  });
  ended_laps_.clear();
}

void Tracks::start_lap(Device& device, Stream stream) {
  lap_ = device.monitor->start_timer(no_slot, stream);
  lap_stream_ = lap_ ? std::optional(stream) : std::nullopt;
}

void Tracks::stop_lap() {
  if (const auto lap = std::move(lap_)) ended_laps_.push_back(lap->stop_and_follow());
}

void Tracks::take_from_device(std::optional<Stream> stream) {
  if (std::exchange(untaken_ticks_, 0) == 0) return;
  device_.attempt([&](Device& device) { take(*device.accumulator, stream); });
}

void Tracks::take(DeviceAccumulator& accumulator, std::optional<Stream> stream) {
  const Track tracks = std::min(meters_.track_count(), device_.reserved_tracks());
  const Lock lock(mutex_);
  // What has arrived gives its pinned memory back, however long the window is.
  std::deque<TakenTicks>& earlier = window_.on_the_way;
  while (!earlier.empty() && earlier.front().pending->wait({})) {
    window_.receive_first(earlier.front().pending->take(), meters_);
  }
  // Only an automatic close comes here during a capture, and its flush says what was lost.
  if (tracks == 0 || !device_.used() || accumulator.capturing(stream)) return;
  earlier.push_back({window_.takes++, accumulator.take_ticks(tracks, stream)});
}

TrackedWindow Tracks::end_window(std::optional<Stream> stream) {
  take_from_device(stream);
  TrackedWindow ended = [&] {
    const Lock lock(mutex_);
    return std::exchange(window_, {});
  }();
  for (std::atomic<double>& tick : merged_ticks_) tick = infinity;
  for (const Track track : written_.take(0, meters_.track_count())) {
    MeterState& meter = meters_.on_track(track);
    const Lock lock(meter.lock);
    for (const TickRow& row : meter.tick_rows) ended.on_host.push_back(row);
    meter.tick_rows.clear();
  }
  return ended;
}

}  // namespace rankmeter::detail
