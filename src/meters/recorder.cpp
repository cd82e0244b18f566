#include "meters/recorder.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "kernels/cpu/kernels.hpp"

namespace rankmeter::detail {
namespace {

bool is_empty(const Value& value) {
  return value.number() == nullptr && (value.view() == nullptr || value.view()->size() == 0);
}

std::optional<Stream> stream_of(const Value& value) {
  const View* view = value.view();
  return view != nullptr && view->on_device ? std::optional(view->stream) : std::nullopt;
}

/// The same elements in one dimension. Throws if they need more.
View as_vector(std::string_view name, View view) {
  const auto shape = std::span(view.shape).first(static_cast<std::size_t>(view.dims));
  const auto longest = std::ranges::max_element(shape);
  if (view.size() > 1 && *longest != view.size()) {
    throw std::invalid_argument(fmt::format(
        "write_each was given the shape {} for {}, and takes a vector: call it for each row. "
        "Or reduce the rows first: for a sum add them, and for a mean give their mean, with "
        "their number as the weight",
        shape, printable(name)));
  }
  const std::int64_t stride = view.size() > 1 ? view.strides[longest - shape.begin()] : 1;
  return view.with_shape({view.size()}, {stride});
}

/// Some elements of a vector.
View slice(View vector, std::size_t first, std::size_t end) {
  const auto bytes = static_cast<std::int64_t>(first * size_of(vector.dtype));
  vector.data = static_cast<const std::byte*>(vector.data) + bytes * vector.strides[0];
  vector.shape[0] = static_cast<std::int64_t>(end - first);
  return vector;
}

double element_of(const View& vector, std::size_t index) {
  return load(vector.data, vector.dtype, static_cast<std::int64_t>(index) * vector.strides[0]);
}

}  // namespace

void Recorder::check(std::string_view name, Kind kind, const Value& value, Weight weight) {
  const View* view = value.view();
  if (view != nullptr && weight.is_array()) DeviceLink::check_form(name, *view);
  if (weight.view != nullptr || weight.number != 1) check_weight(name, kind, weight, value);
  if (view != nullptr) device_.check(name, *view);  // Last: it may open a device.
}

std::optional<DeviceWrite> Recorder::route(MeterState& meter, const Value& value, Weight weight,
                                           std::optional<View>& fitted) {
  if (meter.muted || weight.number == 0 || is_empty(value)) return std::nullopt;
  const View* view = value.view();
  const bool on_device = view != nullptr && view->on_device;
  if (weight.is_array()) fitted = broadcast(*weight.view, *view);
  const View* weights = fitted ? &*fitted : nullptr;
  Moments moments;
  if (!on_device) {
    moments = view != nullptr ? measure(*view, weights, meter.keeps.squares)
                              : moments_of(*value.number(), 1, meter.keeps.squares);
  }
  if (!on_device && !weight.on_device()) {
    add_on_host(meter, scaled(moments, weight.number));
    return std::nullopt;
  }
  const Stamp now = next_stamp();
  count_tick_of(meter, now);
  return DeviceWrite{.slot = meter.slot,
                     .kind = meter.options.kind,
                     .values = on_device ? view : nullptr,
                     .moments = moments,
                     .device_weight = weights != nullptr ? weights : weight.view,
                     .weight = weight.number,
                     .stamp = now,
                     .track = meter.track};
}

void Recorder::count_tick_of(MeterState& meter, Stamp stamp) {
  if (!meter.keeps.ticks) return;
  const Lock lock(meter.lock);
  count_tick(meter.row_to_write().ticks, stamp.tick);
}

void Recorder::add_with_stamp(MeterState& meter, Moments write) {
  const bool bad = has_nonfinite(write.values);
  const Stamp now{tick_.load(std::memory_order_relaxed),
                  bad || meter.keeps.latest ? next_order() : 0};
  add_at(meter, write, now);
}

void Recorder::add_at(MeterState& meter, const Moments& write, Stamp now) {
  {
    const Lock lock(meter.lock);
    const bool sighted = has_bad_write(meter.row);
    add(meter.row_to_write(), write, meter.keeps, now);
    if (meter.track != no_track) tracks_.add(meter, write, now);
    if (!has_nonfinite(write.values) || sighted) return;
  }
  meters_.sightings().add({.name = meter.name,
                           .stamp = now,
                           .nans = write.values.nan_count,
                           .infs = write.values.inf_count});
}

void Recorder::write(MeterState& meter, const Value& value, const Value& weight) {
  if (const double* number = weight.number()) {  // One value on the host needs none of the rest.
    if (value.number() != nullptr) return write(meter, *value.number(), *number);
    if (const View* view = value.view(); view != nullptr && !view->on_device) {
      DeviceLink::check_form(meter.name, *view);
      if (view->size() == 1) return write(meter, load(view->data, view->dtype, 0), *number);
    }
  }
  const Weight times = read_weight(meter.name, weight);
  check(meter.name, meter.options.kind, value, times);
  if (times.on_device()) device_.check(meter.name, *times.view);
  std::optional<View> fitted;
  if (const auto write = route(meter, value, times, fitted)) device_.write({&*write, 1});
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
  if (times.on_device()) device_.check(values.front().name, *times.view);

  std::vector<DeviceWrite> writes;
  std::vector<std::optional<View>> fitted(times.is_array() ? values.size() : 0);
  std::optional<View> unused;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (is_empty(values[i].value)) continue;
    MeterState& meter = meters[i] != nullptr ? *meters[i] : meters_.get(values[i].name);
    const auto write = route(meter, values[i].value, times, fitted.empty() ? unused : fitted[i]);
    if (write) writes.push_back(*write);
  }
  device_.write(writes);
}

void Recorder::write_each(std::string_view name, const Value& values, const Value& weight) {
  Weight times = read_weight(name, weight);
  const MeterState* known = meters_.find(name);
  if (known == nullptr) check_name(name);
  // Weight 0 only makes the meters, as before a capture, so every kind takes it.
  const Kind kind = known != nullptr && times.number != 0 ? known->options.kind : Kind::mean;
  check(name, kind, values, times);
  if (times.on_device()) device_.check(name, *times.view);
  if (is_empty(values)) return;
  const View given = values.view() != nullptr ? *values.view() : host_view(values.number(), 1);
  const View vector = as_vector(name, given);
  if (known != nullptr && known->muted) return;

  std::optional<View> weights;
  if (times.is_array()) weights = broadcast(*times.view, given);
  if (weights) times.view = &weights.emplace(as_vector(name, View(*weights)));
  const auto elements = meters_.elements(name, static_cast<std::size_t>(vector.size()),
                                         stream_of(given.on_device ? values : weight));
  if (times.number == 0) return;
  vector.on_device ? write_each_on_device(*elements, vector, times)
                   : write_each_on_host(*elements, vector, times);
}

void Recorder::write_each_on_host(const Elements& elements, const View& values, Weight weight) {
  std::vector<DeviceWrite> writes;  // Only for a weight in device memory.
  std::optional<View> unused;
  for (std::size_t i = 0, end = static_cast<std::size_t>(values.size()); i < end; ++i) {
    MeterState& meter = *elements.meters[i];
    const double value = element_of(values, i);
    if (!weight.on_device()) {
      const double times = weight.view != nullptr ? element_of(*weight.view, i) : weight.number;
      add_on_host(meter, moments_of(value, times, meter.keeps.squares));
    } else if (const auto write = route(meter, value, weight, unused)) {
      writes.push_back(*write);
    }
  }
  device_.write(writes);
}

void Recorder::write_each_on_device(const Elements& elements, const View& values, Weight weight) {
  const auto size = static_cast<std::size_t>(values.size());
  std::size_t first = 0;
  for (auto run_end = elements.run_ends.begin(); first < size; ++run_end) {
    const std::size_t end = std::min(*run_end, size);
    const MeterState& leader = *elements.meters[first];
    const View run = slice(values, first, end);
    const View weights = weight.is_array() ? slice(*weight.view, first, end) : View{};
    const DeviceWrite write{.slot = leader.slot,
                            .kind = leader.options.kind,
                            .values = &run,
                            .device_weight = weight.is_array() ? &weights : weight.view,
                            .weight = weight.number,
                            .stamp = next_stamp(),
                            .track = leader.track,
                            .each = true};
    for (; leader.keeps.ticks && first < end; ++first) {
      count_tick_of(*elements.meters[first], write.stamp);
    }
    device_.write({&write, 1});
    first = end;
  }
}

void Recorder::write_time(MeterState& meter, Seconds time) {
  if (meter.muted) return;
  const Moments write = moments_of(time.count(), 1, meter.keeps.squares);
  if (!meter.plain) add_with_stamp(meter, write);
  const Lock lock(meter.lock);
  Row& row = meter.row_to_write();
  if (meter.plain) merge(row, write, Squares::none);
  row.timed = 1;
}

void Recorder::stop_timer(MeterState& meter, DeviceTimer& timer) {
  device_.attempt([&](Device& /*device*/) {
    if (meter.track == no_track) return timer.stop();
    tracks_.add_time(meter, next_stamp(), timer.stop_and_follow());
    const Lock lock(meter.lock);
    // So this window has its point, even if the time joins a later one.
    meter.row_to_write().timed = 1;
  });
}

void Recorder::collect_timers(DeviceMonitor& monitor) {
  for (const auto& [slot, seconds] : monitor.finished_timers()) {
    MeterState& meter = meters_.at(slot);
    const Stamp now = next_stamp();
    const Lock lock(meter.lock);
    Row& row = meter.row_to_write();
    add(row, moments_of(seconds, 1, meter.keeps.squares), meter.keeps, now);
    row.timed = 1;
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
  reset_run(std::array{&meter});
  const auto elements = meters_.elements(meter);
  if (!elements) return;
  std::size_t first = 0;
  for (const std::size_t end : elements->run_ends) {
    reset_run(std::span(elements->meters).subspan(first, end - first));
    first = end;
  }
}

void Recorder::reset_run(std::span<MeterState* const> run) {
  // A meter that got no room on the device has nothing there.
  const MeterState& leader = *run.front();
  int count = std::min(static_cast<int>(run.size()), device_.reserved() - leader.slot);
  if (leader.track != no_track) count = std::min(count, device_.reserved_tracks() - leader.track);
  if (device_.used() && count > 0) {
    device_.attempt(
        [&](Device& device) { device.accumulator->reset(leader.slot, leader.track, count); });
  }
  for (MeterState* meter : run) {
    if (meter->track != no_track) tracks_.forget(meter->track);
    const Lock lock(meter->lock);
    forget_values(meter->row);
    meter->tick_rows.clear();
  }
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
