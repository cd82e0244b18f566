#pragma once

#include <atomic>
#include <cmath>
#include <span>
#include <string_view>
#include <vector>

#include "meters/device_link.hpp"
#include "meters/kinds.hpp"
#include "meters/meter_table.hpp"
#include "meters/tensor_writes.hpp"
#include "meters/tracks.hpp"
#include "meters/weights.hpp"
#include "rankmeter/logger.hpp"

namespace rankmeter::detail {

/// Checks each write, and hands it to the host's accumulator or the device's. Thread-safe.
class Recorder {
 public:
  Recorder(MeterTable& meters, DeviceLink& device) : meters_(meters), device_(device) {}

  void write(MeterState& meter, double value, double weight) {
    if (weight != 1) check_weight(meter.name, meter.options.kind, weight);
    if (meter.muted || weight == 0) return;
    if (meter.plain && std::isfinite(value)) [[likely]] {
      const Lock lock(meter.lock);
      merge(meter.row_to_write(), {{weight * value, 1, 0, 0, value, value}, weight}, Squares::none);
    } else {
      add_with_stamp(meter, moments_of(value, weight, meter.keeps.squares));
    }
  }
  void write(MeterState& meter, const Value& value, const Value& weight);
  /// Makes the meters that are new. If any entry is misuse, none is written.
  void write(std::span<const NamedValue> values, const Value& weight);
  void write_each(std::string_view name, const Value& values, const Value& weight);
  /// Reads each tensor once. If any is misuse, none is written.
  void write(const TensorWrites& writes);
  /// Stores Σx² of all elements at `out`: NaN if any is NaN, and else Inf if any is infinite. `out`
  /// is one float64 where the tensors are. On a device that is done in the order of its stream,
  /// or not at all if the device has failed or could not be opened.
  void sum_of_squares(std::string_view name, std::span<const View> tensors, const View& out);
  void write_time(MeterState& meter, Seconds time);
  /// The time joins the window once the work has ended, and the meter's track at this tick.
  void stop_timer(MeterState& meter, DeviceTimer& timer);
  /// Waits for the device timers that were stopped, and writes their times. Returns how many are
  /// still not done at the limit.
  std::size_t await_timers(const WaitLimit& limit);
  void reset(MeterState& meter);

  /// Ends the present tick, and returns it. For the thread that steps.
  std::int64_t end_tick(std::optional<Stream> stream);
  Tracks& tracks() { return tracks_; }
  /// The present tick, and an order after that of every write so far.
  Stamp next_stamp() { return {tick_.load(std::memory_order_relaxed), next_order()}; }

  /// Whether `take_sightings` has any. It costs a few loads.
  [[nodiscard]] bool has_sightings() const;
  /// Those since the last call, in the order of their writes. A device's comes when the device has
  /// run the write, so a later call may bring an earlier stamp. A meter has at most one in a window
  /// from the host, and one from the device. It waits for no launch, and outlasts a failed device.
  std::vector<Sighting> take_sightings();
  /// As `DeviceAccumulator::busy`, and false without a working device.
  bool device_busy();

 private:
  /// Writes the times of the device timers whose work has ended.
  void collect_timers(DeviceMonitor& monitor);
  /// Checks all but the weight's device.
  void check(std::string_view name, Kind kind, const Value& value, Weight weight);
  /// Adds a checked write on the host, or else returns what the device must do. That may point to
  /// `fitted`, which is room for the weights in the values' shape.
  std::optional<DeviceWrite> route(MeterState& meter, const Value& value, Weight weight,
                                   std::optional<View>& fitted);
  /// These two take vectors of one dimension.
  void write_each_on_host(const Elements& elements, const View& values, Weight weight);
  void write_each_on_device(const Elements& elements, const View& values, Weight weight);
  /// Checks the tensors of a write of many, and returns the stream of those on the device, if any.
  std::optional<Stream> check(const TensorWrites& writes);
  /// Adds one that is on the host or empty, and returns its part of the total.
  Total write_on_host(const TensorWrite& tensor, bool overflows_expected, double scale, Stamp now);
  /// These two pass over a meter that is null or muted, and over a share that is nothing.
  void add_share(MeterState* meter, const Moments& share, Stamp now);
  void add_number(MeterState* meter, double value, Stamp now);
  /// Notes the tick of a write that goes to the device; see `merge` of two rows.
  static void count_tick_of(MeterState& meter, Stamp stamp);
  /// For meters whose slots follow each other, and so their tracks.
  void reset_run(std::span<MeterState* const> run);

  double next_order() { return static_cast<double>(++order_); }

  void add_on_host(MeterState& meter, const Moments& write) {
    if (!meter.plain || has_nonfinite(write.values)) [[unlikely]] {
      add_with_stamp(meter, write);
      return;
    }
    const Lock lock(meter.lock);
    merge(meter.row_to_write(), write, Squares::none);
  }
  /// By value, so that a plain write need not put its moments in memory.
  void add_with_stamp(MeterState& meter, Moments write);
  void add_at(MeterState& meter, const Moments& write, Stamp now);

  MeterTable& meters_;
  DeviceLink& device_;
  Tracks tracks_{meters_, device_};
  std::atomic<double> tick_ = 0;
  std::atomic<std::int64_t> order_ = 0;
};

}  // namespace rankmeter::detail
