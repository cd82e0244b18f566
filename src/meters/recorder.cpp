#include "meters/recorder.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "kernels/cpu/kernels.hpp"

namespace rankmeter::detail {
namespace {

bool is_empty(const Value& value) {
  return value.number() == nullptr && (value.view() == nullptr || value.view()->size() == 0);
}

void require_weighted(std::string_view name, Kind kind) {
  if (traits_of(kind).weighted) return;
  std::vector<std::string_view> weighted;
  for (std::size_t i = 0; i < kind_count; ++i) {
    if (traits_of(static_cast<Kind>(i)).weighted) weighted.emplace_back(kind_names[i]);
  }
  throw std::invalid_argument(
      fmt::format("meter {} takes no weight, as only {} meters do: write it without one",
                  printable(name), fmt::join(weighted, " and ")));
}

std::optional<Stream> stream_of(const Value& value) {
  const View* view = value.view();
  return view != nullptr && view->on_device ? std::optional(view->stream) : std::nullopt;
}

}  // namespace

void Recorder::check_weight(std::string_view name, Kind kind, double weight) {
  require_weighted(name, kind);
  if (weight >= 0 && weight < infinity) return;
  throw std::invalid_argument(
      fmt::format("meter {} was given the weight {}: a weight must be finite and not negative",
                  printable(name), weight));
}

Recorder::Weight Recorder::read_weight(std::string_view name, const Value& weight) {
  const View* view = weight.view();
  if (view == nullptr) return {.number = weight.number() != nullptr ? *weight.number() : 1};
  DeviceLink::check_form(name, *view);
  if (view->size() != 1) {
    throw std::invalid_argument(fmt::format(
        "meter {} was given a weight of {} elements: a write has one weight, so sum them",
        printable(name), view->size()));
  }
  if (view->on_device) return {.on_device = view};
  return {.number = load(view->data, view->dtype, 0)};
}

void Recorder::check(std::string_view name, Kind kind, const Value& value, Weight weight) {
  if (weight.on_device != nullptr) require_weighted(name, kind);
  if (weight.number != 1) check_weight(name, kind, weight.number);
  if (const View* view = value.view()) device_.check(name, *view);  // Last: it may open a device.
}

std::optional<DeviceWrite> Recorder::route(MeterState& meter, const Value& value, Weight weight) {
  if (meter.muted || weight.number == 0 || is_empty(value)) return std::nullopt;
  const View* view = value.view();
  const bool on_device = view != nullptr && view->on_device;
  Summary summary;
  if (!on_device) summary = view != nullptr ? summarize(*view) : summary_of(*value.number());
  if (!on_device && weight.on_device == nullptr) {
    add_on_host(meter, summary, weight.number);
    return std::nullopt;
  }
  return DeviceWrite{.slot = meter.slot,
                     .kind = meter.options.kind,
                     .values = on_device ? view : nullptr,
                     .summary = summary,
                     .device_weight = weight.on_device,
                     .weight = weight.number,
                     .stamp = next_stamp()};
}

void Recorder::add_bad_on_host(MeterState& meter, Summary summary, double weight) {
  if (weight == 0) return;
  const Stamp now = next_stamp();
  {
    const Lock lock(meter.lock);
    const bool sighted = has_bad_write(meter.row);
    add(meter.row, summary, weight, traits_of(meter.options.kind).keeps_latest, now);
    if (sighted) return;
  }
  meters_.sightings().add(
      {.name = meter.name, .stamp = now, .nans = summary.nan_count, .infs = summary.inf_count});
}

void Recorder::write(MeterState& meter, const Value& value, const Value& weight) {
  const Weight times = read_weight(meter.name, weight);
  check(meter.name, meter.options.kind, value, times);
  if (times.on_device != nullptr) device_.check(meter.name, *times.on_device);
  if (const auto write = route(meter, value, times)) device_.write({&*write, 1});
}

void Recorder::write(std::span<const NamedValue> values, const Value& weight) {
  if (values.empty()) return;
  const Weight times = read_weight(values.front().name, weight);
  std::vector<MeterState*> meters;
  meters.reserve(values.size());
  std::size_t new_meters = 0;
  for (const auto& [name, value] : values) {
    const MeterState* meter = meters.emplace_back(meters_.find(name));
    if (meter == nullptr) check_name(name);
    check(name, meter != nullptr ? meter->options.kind : Kind::mean, value, times);
    if (meter == nullptr && !is_empty(value)) {
      meters_.check_new(name, ++new_meters, stream_of(stream_of(value) ? value : weight));
    }
  }
  if (times.on_device != nullptr) device_.check(values.front().name, *times.on_device);

  std::vector<DeviceWrite> writes;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (is_empty(values[i].value)) continue;
    MeterState& meter = meters[i] != nullptr ? *meters[i] : meters_.get(values[i].name);
    if (const auto write = route(meter, values[i].value, times)) writes.push_back(*write);
  }
  device_.write(writes);
}

void Recorder::write_time(MeterState& meter, Seconds time) {
  if (meter.muted) return;
  const Stamp now = stamp(meter);
  const Lock lock(meter.lock);
  add(meter.row, summary_of(time.count()), 1, traits_of(meter.options.kind).keeps_latest, now);
  meter.row.timed = 1;
}

void Recorder::collect_timers(DeviceMonitor& monitor) {
  for (const auto& [slot, seconds] : monitor.finished_timers()) {
    write_time(meters_.at(slot), Seconds(seconds));
  }
}

std::size_t Recorder::await_timers(const WaitLimit& limit) {
  std::size_t unfinished = 0;
  device_.attempt([&](Device& device) {
    DeviceMonitor& monitor = *device.monitor;
    limit.wait([&](auto slice) {
      collect_timers(monitor);
      if (monitor.unfinished_timers() > 0) std::this_thread::sleep_for(slice);
      return monitor.unfinished_timers() == 0;
    });
    unfinished = monitor.unfinished_timers();
  });
  return unfinished;
}

void Recorder::reset(MeterState& meter) {
  if (meter.muted) return;
  if (device_.used() && meter.slot < device_.reserved()) {
    device_.attempt([&](Device& device) { device.accumulator->reset(meter.slot); });
  }
  const Lock lock(meter.lock);
  forget_values(meter.row);
}

std::int64_t Recorder::end_tick(std::optional<Stream> stream) {
  const double ended = tick_.load(std::memory_order_relaxed);
  tick_.store(ended + 1, std::memory_order_relaxed);
  device_.attempt([&](Device& device) {
    collect_timers(*device.monitor);
    device.accumulator->step({ended + 1, next_order()}, stream);
  });
  return static_cast<std::int64_t>(ended);
}

bool Recorder::has_sightings() const {
  const Device* device = device_.get();
  return meters_.sightings().any() || (device != nullptr && device->accumulator->has_sightings());
}

std::vector<Sighting> Recorder::take_sightings() {
  std::vector<Sighting> sightings = meters_.sightings().take();
  const Device* device = device_.get();
  if (device == nullptr) return sightings;
  for (const auto& [slot, written_at, nans, infs] : device->accumulator->take_sightings()) {
    sightings.push_back(
        {.name = meters_.at(slot).name, .stamp = written_at, .nans = nans, .infs = infs});
  }
  sort_by_stamp(sightings);
  return sightings;
}

bool Recorder::device_busy() {
  const Device* device = device_.get();
  return device != nullptr && !device_.failed() && device->accumulator->busy();
}

}  // namespace rankmeter::detail
