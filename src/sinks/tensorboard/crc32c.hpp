#pragma once

#include <cstdint>
#include <string_view>

namespace rankmeter::detail {

/// The Castagnoli CRC, by the processor's instruction where it has one.
std::uint32_t crc32c(std::string_view bytes);

/// The same on any processor.
std::uint32_t portable_crc32c(std::string_view bytes);

}  // namespace rankmeter::detail
