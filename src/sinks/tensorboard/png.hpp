#pragma once

#include <string>

#include "rankmeter/sink.hpp"

namespace rankmeter::detail {

/// Throws `std::runtime_error` if libpng refuses the image.
std::string encode_png(const Image& image);

}  // namespace rankmeter::detail
