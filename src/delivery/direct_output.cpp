#include "delivery/direct_output.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/process.hpp"
#include "base/text.hpp"
#include "delivery/image.hpp"
#include "kernels/cpu/kernels.hpp"

namespace rankmeter::detail {
namespace {

void check_text(std::string_view name, std::string_view text) {
  if (text.size() > max_text_bytes) {
    throw std::invalid_argument(fmt::format("the text of {} has {} bytes; shorten it to {}",
                                            printable(name), text.size(), max_text_bytes));
  }
  if (!is_utf8(text)) {
    throw std::invalid_argument(fmt::format("the text of {} is not valid UTF-8", printable(name)));
  }
}

}  // namespace

void DirectOutput::scalar(std::string_view name, const Value& value, std::int64_t step) {
  check_name(name);
  const View* view = value.view();
  if (view != nullptr) DeviceLink::check_form(name, *view);
  if (view != nullptr && view->size() > 1) {
    throw std::invalid_argument(
        fmt::format("scalar {} was given {} elements: give one, or write them to a meter",
                    printable(name), view->size()));
  }
  if (view != nullptr) parts_.device.check(name, *view);
  if (parts_.rank != 0) return;
  Scalar point{.name = std::string(name), .step = step, .time = parts_.clock.wall()};
  const std::optional<Moment> moment = place(step);
  if (const double* number = value.number()) {
    point.value = *number;
    send_scalar(std::move(point), moment,
                std::isfinite(*number) ? "" : parts_.trail.present().note);
  } else if (view != nullptr && view->size() == 1) {
    on_host(name, *view,
            [this, point, moment, note = parts_.trail.present().note](const View& element) mutable {
              point.value = load(element.data, element.dtype, 0);
              send_scalar(std::move(point), moment, std::move(note));
            });
  }
}

void DirectOutput::send_scalar(Scalar scalar, std::optional<Moment> moment,
                               std::string note) const {
  SinkGroup& sinks = parts_.sinks;
  if (std::isfinite(scalar.value)) {
    return moment ? sinks.send(std::move(scalar), *moment) : sinks.send(std::move(scalar));
  }
  const bool is_nan = std::isnan(scalar.value);
  Alert alert{.meter = std::move(scalar.name),
              .step = scalar.step,
              .host = host_name(),
              .nan_count = is_nan ? 1 : 0,
              .inf_count = is_nan ? 0 : 1,
              .ranks_affected = 1,
              .world_size = parts_.world_size,
              .note = std::move(note),
              .global_rank = parts_.global_rank};
  moment ? sinks.send(std::move(alert), *moment) : sinks.send(std::vector{std::move(alert)});
}

std::optional<Moment> DirectOutput::place(std::int64_t step) {
  const auto [last, next] = parts_.trail.steps_around();
  if (last <= step && step <= next) return std::nullopt;
  if (parts_.trail.steps() == 0) return Moment{.step = next, .ended = false};
  if (!has_own_axis_.exchange(true)) parts_.sinks.send_own_axis();
  return Moment{.step = last, .ended = true};
}

void DirectOutput::image(std::string_view name, const Value& pixels, std::int64_t step) {
  check_name(name);
  if (pixels.number() != nullptr) {
    throw std::invalid_argument(
        fmt::format("image {} was given a number: give a tensor of pixels", printable(name)));
  }
  if (pixels.view() == nullptr) return;
  DeviceLink::check_form(name, *pixels.view());
  check_image(name, *pixels.view());
  parts_.device.check(name, *pixels.view());
  if (parts_.rank != 0) return;
  place(step);
  on_host(name, *pixels.view(),
          [this, name = std::string(name), step, time = parts_.clock.wall()](const View& view) {
            Image image = to_image(name, view, parts_.diagnostics);
            image.step = step;
            image.time = time;
            parts_.sinks.send(std::move(image));
          });
}

void DirectOutput::text(std::string_view name, std::string_view text, std::int64_t step) {
  check_name(name);
  check_text(name, text);
  if (parts_.rank != 0) return;
  place(step);
  parts_.sinks.send(Text{std::string(name), step, parts_.clock.wall(), std::string(text)});
}

void DirectOutput::hparams(const HParams& values) {
  for (const auto& [name, value] : values) {
    check_name(name);
    if (const auto* text = std::get_if<std::string>(&value)) check_text(name, *text);
  }
  if (parts_.rank == 0) parts_.sinks.send(values);
}

void DirectOutput::on_host(std::string_view name, const View& view,
                           std::function<void(const View&)> use) {
  if (!view.on_device) return use(view);
  parts_.device.refuse_capture("log " + printable(name), view.stream);
  if (!snapshots_.wait_below(max_waiting_snapshots, SteadyTime())) {
    return drop(name, "too many copies from the GPU are waiting");
  }
  std::shared_ptr<Pending<std::vector<std::byte>>> snapshot;
  try {
    snapshot = parts_.device.opened().accumulator->snapshot(view);
  } catch (const std::runtime_error& error) {
    return drop(name, error.what());
  }
  View copy = View{.dtype = view.dtype}.with_shape(
      std::span(view.shape).first(static_cast<std::size_t>(view.dims)));
  snapshots_.push([this, name = std::string(name), snapshot, copy, use = std::move(use)]() mutable {
    try {
      const std::vector<std::byte> bytes = await(*snapshot, parts_.device_limit);
      copy.data = bytes.data();
      use(copy);
    } catch (const std::exception& error) {
      drop(name, error.what());
    }
  });
}

void DirectOutput::drop(std::string_view name, std::string_view reason) const {
  ++parts_.diagnostics.dropped;
  parts_.diagnostics.warn_once("snapshot dropped",
                               fmt::format("{} was dropped: {}", printable(name), reason));
}

}  // namespace rankmeter::detail
