// From a tensor of pixels to an `Image`.
#pragma once

#include <cstdint>
#include <string_view>

#include "rankmeter/sink.hpp"
#include "rankmeter/view.hpp"

namespace rankmeter::detail {

/// Throws `std::invalid_argument`, which names `name`, unless the shape and dtype are an image's.
/// Reads no element.
void check_image(std::string_view name, const View& pixels);

/// How a number from 0 to 1 becomes a byte.
enum class Rounding : std::uint8_t {
  nearest,
  down,  ///< In float32, as torch's `SummaryWriter` does it.
};

/// The size and pixels of a checked view in host memory. A batch becomes a grid.
Image to_image(const View& pixels, Rounding rounding = Rounding::nearest);

}  // namespace rankmeter::detail
