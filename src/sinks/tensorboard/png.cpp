#include "sinks/tensorboard/png.hpp"

#include <fmt/format.h>
#include <png.h>

#include <stdexcept>

namespace rankmeter::detail {

std::string encode_png(const Image& image) {
  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.width = static_cast<png_uint_32>(image.width);
  header.height = static_cast<png_uint_32>(image.height);
  header.format = image.channels == 1   ? PNG_FORMAT_GRAY
                  : image.channels == 3 ? PNG_FORMAT_RGB
                                        : PNG_FORMAT_RGBA;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string png(size, '\0');
  if (png_image_write_to_memory(&header, png.data(), &size, /*convert_to_8_bit=*/0,
                                image.pixels.data(), /*row_stride=*/0, /*colormap=*/nullptr) == 0) {
    throw std::runtime_error(fmt::format("cannot encode image {}: {}", image.name, header.message));
  }
  png.resize(size);
  return png;
}

}  // namespace rankmeter::detail
