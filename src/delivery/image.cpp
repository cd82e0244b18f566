#include "delivery/image.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>

#include "base/text.hpp"
#include "kernels/cpu/kernels.hpp"

namespace rankmeter::detail {
namespace {

constexpr std::int64_t grid_columns = 8;
constexpr std::int64_t max_side = 65'536;
constexpr std::int64_t max_pixels = std::int64_t{1} << 26;

struct Axis {
  std::int64_t size = 1;
  std::int64_t stride = 0;
};

/// What each of a view's dimensions means.
struct ImageAxes {
  Axis batch, row, column, channel;

  [[nodiscard]] std::int64_t tiles_across() const { return std::min(batch.size, grid_columns); }
  [[nodiscard]] std::int64_t tiles_down() const { return (batch.size - 1) / grid_columns + 1; }
  [[nodiscard]] std::int64_t width() const { return tiles_across() * column.size; }
  [[nodiscard]] std::int64_t height() const { return tiles_down() * row.size; }
};

bool is_channels(const Axis& axis) { return axis.size == 1 || axis.size == 3 || axis.size == 4; }

/// A shape that reads both ways has its channels first, as is usual in torch.
std::optional<ImageAxes> axes_of(const View& view) {
  if (view.dims < 2 || view.dims > 4) return std::nullopt;
  const auto from_end = [&](int place) {
    const auto dim = static_cast<std::size_t>(view.dims - place);
    return place > view.dims ? Axis{} : Axis{view.shape[dim], view.strides[dim]};
  };
  if (is_channels(from_end(3)))
    return ImageAxes{from_end(4), from_end(2), from_end(1), from_end(3)};
  if (is_channels(from_end(1)))
    return ImageAxes{from_end(4), from_end(3), from_end(2), from_end(1)};
  return std::nullopt;
}

bool is_pixel_type(DType dtype) {
  return dtype == DType::uint8 || dtype == DType::float64 || dtype == DType::float32 ||
         dtype == DType::float16 || dtype == DType::bfloat16;
}

bool is_too_large(const ImageAxes& axes) {
  // The first test keeps the products of the others from overflowing.
  return std::max({axes.batch.size, axes.row.size, axes.column.size}) > max_pixels ||
         std::max(axes.width(), axes.height()) > max_side ||
         axes.width() * axes.height() > max_pixels;
}

/// Clamped to the range from 0 to 1; NaN is black.
std::uint8_t to_byte(double value, Rounding rounding) {
  if (!(value > 0)) return 0;
  value = std::min(value, 1.0);
  if (rounding == Rounding::down) return static_cast<std::uint8_t>(static_cast<float>(value) * 255);
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): the value is positive
  return static_cast<std::uint8_t>(value * 255 + 0.5);
}

/// `byte_at` gives the element at an offset from the view's first.
template <typename ByteAt>
void fill_grid(Image& image, const ImageAxes& axes, ByteAt byte_at) {
  for (std::int64_t tile = 0; tile < axes.batch.size; ++tile) {
    const std::int64_t top = tile / grid_columns * axes.row.size;
    const std::int64_t left = tile % grid_columns * axes.column.size;
    for (std::int64_t y = 0; y < axes.row.size; ++y) {
      std::uint8_t* out = image.pixels.data() + ((top + y) * image.width + left) * image.channels;
      const std::int64_t row = tile * axes.batch.stride + y * axes.row.stride;
      for (std::int64_t x = 0; x < axes.column.size; ++x) {
        for (std::int64_t c = 0; c < axes.channel.size; ++c) {
          *out++ = byte_at(row + x * axes.column.stride + c * axes.channel.stride);
        }
      }
    }
  }
}

}  // namespace

void check_image(std::string_view name, const View& pixels) {
  const auto shape = std::span(pixels.shape).first(std::clamp(pixels.dims, 0, View::max_dims));
  const auto refuse = [&](std::string_view reason) {
    throw std::invalid_argument(
        fmt::format("image {} of shape ({}) {}", printable(name), fmt::join(shape, ", "), reason));
  };
  const std::optional<ImageAxes> axes = axes_of(pixels);
  if (!axes) refuse("must be HW, CHW, HWC, NCHW or NHWC, with 1, 3 or 4 channels");
  if (std::ranges::min(shape) < 1 || pixels.data == nullptr) refuse("has no pixels");
  if (!is_pixel_type(pixels.dtype)) refuse("must hold uint8, or floats from 0 to 1; convert it");
  if (is_too_large(*axes)) {
    refuse(fmt::format("exceeds {} pixels, or {} on a side; scale it down or log a smaller batch",
                       max_pixels, max_side));
  }
}

Image to_image(const View& pixels, Rounding rounding) {
  const ImageAxes axes = axes_of(pixels).value();
  Image image{.height = static_cast<int>(axes.height()),
              .width = static_cast<int>(axes.width()),
              .channels = static_cast<int>(axes.channel.size)};
  image.pixels.resize(static_cast<std::size_t>(axes.height() * axes.width() * image.channels));
  if (pixels.dtype == DType::uint8) {
    const auto* const bytes = static_cast<const std::uint8_t*>(pixels.data);
    fill_grid(image, axes, [&](std::int64_t offset) { return bytes[offset]; });
  } else {
    fill_grid(image, axes, [&](std::int64_t offset) {
      return to_byte(load(pixels.data, pixels.dtype, offset), rounding);
    });
  }
  return image;
}

}  // namespace rankmeter::detail
