#include "base/text.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <stdexcept>

namespace rankmeter::detail {
namespace {

struct Decoded {
  char32_t code = 0;
  std::size_t bytes = 0;  // 0 if the text does not begin with a valid character.
};

Decoded first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return {};
  char32_t code = lead & (0x7FU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((static_cast<unsigned char>(byte) & 0xC0U) != 0x80) return {};
    code = code << 6U | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  constexpr std::array<char32_t, 5> smallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < smallest[bytes] || code > 0x10FFFF || surrogate) return {};
  return {code, bytes};
}

/// Controls, line separators, and the marks that reorder a line.
bool steers_a_terminal(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::size_t bytes = first_character(text).bytes;
    if (bytes == 0) return false;
    text.remove_prefix(bytes);
  }
  return true;
}

void check_name(std::string_view name) {
  if (name.empty()) throw std::invalid_argument("a name cannot be empty");
  if (name.size() > max_name_bytes) {
    throw std::invalid_argument(fmt::format("the name {}... has {} bytes; shorten it to {}",
                                            printable(name.substr(0, 40)), name.size(),
                                            max_name_bytes));
  }
  if (!is_utf8(name)) {
    throw std::invalid_argument(fmt::format("the name {} is not valid UTF-8", printable(name)));
  }
}

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    if (bytes == 0 || (bytes == 1 && steers_a_terminal(code))) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    } else if (steers_a_terminal(code)) {
      result += fmt::format("\\u{:04x}", static_cast<unsigned>(code));
    } else {
      result += text.substr(0, bytes);
    }
    text.remove_prefix(bytes == 0 ? 1 : bytes);
  }
  return result;
}

std::string_view shortened(std::string_view text, std::size_t bytes) {
  if (text.size() <= bytes) return text;
  while (bytes > 0 && (static_cast<unsigned char>(text[bytes]) & 0xC0U) == 0x80) --bytes;
  return text.substr(0, bytes);
}

std::string global_rank_suffix(int rank, int global_rank) {
  return global_rank < 0 || global_rank == rank ? "" : fmt::format(", global rank {}", global_rank);
}

}  // namespace rankmeter::detail
