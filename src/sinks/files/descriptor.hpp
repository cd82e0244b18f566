// Writing to a file descriptor without putting the process at risk.
#pragma once

#include <cstddef>
#include <string_view>

namespace rankmeter::detail {

/// One successful `write`, whose count it returns; otherwise it throws `std::system_error`. A
/// closed pipe or a limit on file size is such an error, and not the signal that would end
/// training.
std::size_t write_some(int descriptor, std::string_view bytes);

/// All of the bytes, in one `write` unless the system takes fewer.
void write_all(int descriptor, std::string_view bytes);

}  // namespace rankmeter::detail
