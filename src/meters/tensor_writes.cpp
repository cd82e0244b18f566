// The recorder's part in writes of many tensors.
#include "meters/tensor_writes.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "kernels/cpu/kernels.hpp"
#include "meters/recorder.hpp"

namespace rankmeter::detail {
namespace {

void require(bool holds, std::string_view name, const char* otherwise) {
  if (!holds) throw std::invalid_argument(fmt::format("{}: {}", printable(name), otherwise));
}

void check_tensor(std::string_view name, const View& view) {
  DeviceLink::check_form(name, view);
  require(view.dtype <= DType::bfloat16, name,
          "the tensors must be float64, float32, float16 or bfloat16");
}

bool is_on_device(const View& view) { return view.on_device && view.size() > 0; }

constexpr const char* one_stream = "the tensors in device memory must all be on one stream";

bool listens(const MeterState* meter) { return meter != nullptr && !meter->muted; }

DeviceTarget target_of(const MeterState* meter) {
  if (!listens(meter)) return {};
  return {meter->slot, meter->track, meter->options.kind};
}

/// Whether any meter would learn of that tensor.
bool is_wanted(const TensorWrite& tensor, const TensorWrites& writes) {
  return tensor.weight != 0 &&
         (listens(tensor.meter) || listens(tensor.masked) || listens(tensor.checksum) ||
          listens(writes.total) || listens(writes.overflows));
}

/// NaN if the host cannot read it.
double scale_on_host(const View* scale) {
  if (scale == nullptr) return 1;
  return scale->on_device ? NAN : load(scale->data, scale->dtype, 0);
}

}  // namespace

std::optional<Stream> Recorder::check(const TensorWrites& writes) {
  const std::string_view name = writes.name;
  std::optional<Stream> stream;
  for (const TensorWrite& tensor : writes.tensors) {
    check_tensor(name, *tensor.values);
    if (tensor.weight != 1) check_weight(name, Kind::norm, tensor.weight);
    if (!is_on_device(*tensor.values)) continue;
    require(!stream || stream == tensor.values->stream, name, one_stream);
    stream = tensor.values->stream;
  }
  if (const View* scale = writes.scale) {
    DeviceLink::check_form(name, *scale);
    require(scale->size() == 1, name, "the scale must be one element");
    require(!stream || !scale->on_device || stream == scale->stream, name, one_stream);
  }
  if (!stream) return stream;
  // Last: these may open a device.
  for (const TensorWrite& tensor : writes.tensors) device_.check(name, *tensor.values);
  if (writes.scale != nullptr) device_.check(name, *writes.scale);
  return stream;
}

void Recorder::add_share(MeterState* meter, const Moments& share, Stamp now) {
  if (listens(meter) && is_something(share)) add_at(*meter, share, now);
}

void Recorder::add_number(MeterState* meter, double value, Stamp now) {
  if (listens(meter)) add_at(*meter, moments_of(value, 1, meter->keeps.squares), now);
}

Total Recorder::write_on_host(const TensorWrite& tensor, bool overflows_expected, double scale,
                              Stamp now) {
  const Figures found = figures_of(*tensor.values, listens(tensor.checksum));
  const Shares shares =
      shares_of(found, {tensor.weight, tensor.figures, tensor.masks, overflows_expected}, scale);
  add_share(tensor.masked, shares.masked, now);
  add_share(tensor.meter, shares.meter, now);
  add_number(tensor.checksum, checksum_of(found), now);
  return shares.total;
}

void Recorder::write(const TensorWrites& writes) {
  const std::optional<Stream> stream = check(writes);
  const double scale = scale_on_host(writes.scale);
  const auto orders = static_cast<std::int64_t>(writes.tensors.size()) + 1;
  Stamp now{tick_.load(std::memory_order_relaxed), static_cast<double>(order_.fetch_add(orders))};
  // Only the device learns whether an overflow has left the tick without a value.
  const auto count_tick_on_host = [&](MeterState* meter) {
    if (listens(meter) && !writes.overflows_expected) count_tick_of(*meter, now);
  };

  Total total;
  std::vector<DeviceTensor> on_device;
  if (stream) on_device.reserve(writes.tensors.size());
  for (const TensorWrite& tensor : writes.tensors) {
    ++now.order;
    if (!is_wanted(tensor, writes)) continue;
    if (!is_on_device(*tensor.values)) {
      merge(total, write_on_host(tensor, writes.overflows_expected, scale, now));
      continue;
    }
    if (tensor.figures) count_tick_on_host(tensor.meter);
    on_device.push_back({.values = tensor.values,
                         .order = now.order,
                         .weight = tensor.weight,
                         .figures = tensor.figures,
                         .masks = tensor.masks,
                         .meter = target_of(tensor.meter),
                         .masked = target_of(tensor.masked),
                         .checksum = target_of(tensor.checksum)});
  }
  ++now.order;
  if (on_device.empty()) {
    add_share(writes.total, share_of(total, writes.overflows_expected), now);
    add_number(writes.overflows, total.not_finite ? writes.overflow_share : 0, now);
    return;
  }
  count_tick_on_host(writes.total);
  const bool scale_on_device = writes.scale != nullptr && writes.scale->on_device;
  const Stream used = on_device.front().values->stream;
  device_.write({.tensors = std::move(on_device),
                 .stream = used,
                 .stamp = now,
                 .device_scale = scale_on_device ? writes.scale : nullptr,
                 .scale = scale,
                 .overflows_expected = writes.overflows_expected,
                 .overflow_share = writes.overflow_share,
                 .total = target_of(writes.total),
                 .overflows = target_of(writes.overflows),
                 .on_host = total});
}

void Recorder::sum_of_squares(std::string_view name, std::span<const View> tensors,
                              const View& out) {
  DeviceLink::check_form(name, out);
  require(out.dtype == DType::float64 && out.size() == 1 &&
              reinterpret_cast<std::uintptr_t>(out.data) % alignof(double) == 0,
          name, "a sum of squares is stored in one aligned float64");
  auto* squares = static_cast<double*>(const_cast<void*>(out.data));
  for (const View& tensor : tensors) {
    check_tensor(name, tensor);
    if (tensor.size() == 0) continue;
    require(tensor.on_device == out.on_device, name,
            "the tensors and their sum of squares must all be on the host, or all on the device");
    require(!out.on_device || tensor.stream == out.stream, name, one_stream);
  }
  if (!out.on_device) {
    Figures all;
    for (const View& tensor : tensors) merge(all, figures_of(tensor, false));
    *squares = squares_of_all(all);
    return;
  }
  device_.check(name, out);
  DeviceTensors write{.stream = out.stream, .stamp = next_stamp(), .squares = squares};
  write.tensors.reserve(tensors.size());
  for (const View& tensor : tensors) {
    device_.check(name, tensor);
    if (tensor.size() > 0) write.tensors.push_back({.values = &tensor, .order = write.stamp.order});
  }
  device_.write(std::move(write));
}

}  // namespace rankmeter::detail
