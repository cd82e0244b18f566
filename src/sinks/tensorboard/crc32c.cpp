#include "sinks/tensorboard/crc32c.hpp"

#include <array>
#include <cstring>

#if defined(__x86_64__)
#include <nmmintrin.h>
#endif

namespace rankmeter::detail {
namespace {

constexpr std::array<std::uint32_t, 256> table = [] {
  constexpr std::uint32_t reversed_polynomial = 0x82f63b78;
  std::array<std::uint32_t, 256> result{};
  for (std::uint32_t byte = 0; byte < result.size(); ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * reversed_polynomial);
    result[byte] = crc;
  }
  return result;
}();

std::uint32_t extend(std::uint32_t crc, std::string_view bytes) {
  for (const char byte : bytes) crc = (crc >> 8) ^ table[(crc ^ std::uint8_t(byte)) & 0xff];
  return crc;
}

#if defined(__x86_64__)
[[gnu::target("sse4.2")]] std::uint32_t sse42_crc32c(std::string_view bytes) {
  std::uint64_t crc = ~std::uint32_t{0};
  for (std::uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    crc = _mm_crc32_u64(crc, word);
  }
  return ~extend(static_cast<std::uint32_t>(crc), bytes);
}
#endif

}  // namespace

std::uint32_t portable_crc32c(std::string_view bytes) { return ~extend(~std::uint32_t{0}, bytes); }

std::uint32_t crc32c(std::string_view bytes) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("sse4.2")) return sse42_crc32c(bytes);
#endif
  return portable_crc32c(bytes);
}

}  // namespace rankmeter::detail
