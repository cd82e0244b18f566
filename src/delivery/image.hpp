// From a tensor of pixels to an `Image`.
#pragma once

#include <string_view>

#include "rankmeter/sink.hpp"
#include "rankmeter/view.hpp"

namespace rankmeter::detail {

/// Throws `std::invalid_argument`, which names `name`, unless the shape and dtype are an image's.
/// Reads no element.
void check_image(std::string_view name, const View& pixels);

/// The size and pixels of a checked view in host memory. A batch becomes a grid.
Image to_image(const View& pixels);

}  // namespace rankmeter::detail
