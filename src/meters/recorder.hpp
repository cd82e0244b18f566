#pragma once

#include <atomic>
#include <span>
#include <string_view>
#include <vector>

#include "meters/device_link.hpp"
#include "meters/kinds.hpp"
#include "meters/meter_table.hpp"
#include "rankmeter/logger.hpp"

namespace rankmeter::detail {

/// Checks each write, and hands it to the host's accumulator or the device's. Thread-safe.
class Recorder {
 public:
  Recorder(MeterTable& meters, DeviceLink& device) : meters_(meters), device_(device) {}

  void write(MeterState& meter, double value, double weight) {
    if (weight != 1) check_weight(meter.name, meter.options.kind, weight);
    if (!meter.muted) add_on_host(meter, summary_of(value), weight);
  }
  void write(MeterState& meter, const Value& value, const Value& weight);
  /// Makes the meters that are new. If any entry is misuse, none is written.
  void write(std::span<const NamedValue> values, const Value& weight);
  void write_time(MeterState& meter, Seconds time);
  /// Waits for the device timers that were stopped, and writes their times. Returns how many are
  /// still not done at the limit.
  std::size_t await_timers(const WaitLimit& limit);
  void reset(MeterState& meter);

  /// Ends the present tick, and returns it. For the thread that steps.
  std::int64_t end_tick(std::optional<Stream> stream);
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
  /// A weight: a number, unless it is on the device.
  struct Weight {
    double number = 1;
    const View* on_device = nullptr;
  };

  /// Writes the times of the device timers whose work has ended.
  void collect_timers(DeviceMonitor& monitor);
  static void check_weight(std::string_view name, Kind kind, double weight);
  Weight read_weight(std::string_view name, const Value& weight);
  void check(std::string_view name, Kind kind, const Value& value, Weight weight);
  /// Adds a checked write on the host, or else returns what the device must do.
  std::optional<DeviceWrite> route(MeterState& meter, const Value& value, Weight weight);

  Stamp stamp(const MeterState& meter) {
    const bool numbered = traits_of(meter.options.kind).keeps_latest;
    return {tick_.load(std::memory_order_relaxed), numbered ? next_order() : 0};
  }
  double next_order() { return static_cast<double>(++order_); }

  void add_on_host(MeterState& meter, const Summary& summary, double weight) {
    if (has_nonfinite(summary)) [[unlikely]] {
      add_bad_on_host(meter, summary, weight);
      return;
    }
    const Stamp now = stamp(meter);
    const Lock lock(meter.lock);
    add(meter.row, summary, weight, traits_of(meter.options.kind).keeps_latest, now);
  }
  /// By value, so that a healthy write need not put its summary in memory.
  void add_bad_on_host(MeterState& meter, Summary summary, double weight);

  MeterTable& meters_;
  DeviceLink& device_;
  std::atomic<double> tick_ = 0;
  std::atomic<std::int64_t> order_ = 0;
};

}  // namespace rankmeter::detail
