// Names and other text that users give.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace rankmeter::detail {

inline constexpr std::size_t max_name_bytes = 1024;

bool is_utf8(std::string_view text);

/// Throws `std::invalid_argument` unless `name` is 1 to `max_name_bytes` bytes of UTF-8.
void check_name(std::string_view name);

/// At most that many bytes of it, cut between two characters.
std::string_view shortened(std::string_view text, std::size_t bytes);

/// For a terminal: control characters and invalid bytes become escapes such as `\x1b`.
std::string printable(std::string_view text);

/// ", global rank 3" for a logger's rank that has another number in the whole job; or nothing.
std::string global_rank_suffix(int rank, int global_rank);

}  // namespace rankmeter::detail
