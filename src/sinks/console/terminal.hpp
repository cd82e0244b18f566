#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/clock.hpp"

namespace spdlog {
class logger;
}

namespace rankmeter::detail {

/// Prints lines through a spdlog logger of our own, which is in no registry. Each line is one
/// unbuffered write, so ranks do not interleave within it and a forked child has nothing to flush.
/// A reader that has stopped holds nobody up; see `LineWriter`. Not thread-safe.
class Terminal {
 public:
  enum class Level : std::uint8_t { info, warning };

  /// `pattern` is spdlog's. What lies between its `%^` and `%$` is green, or yellow in a warning,
  /// if the descriptor is a terminal and NO_COLOR is not set.
  ///
  /// There is no colour under mpiexec either.
  Terminal(int descriptor, const std::string& pattern);

  /// The text goes through `printable`. Throws `std::system_error` if the write fails. Returns
  /// the number of older lines that were dropped, unread, to make room.
  std::int64_t print(std::string_view text, Level level = Level::info);
  /// Waits for the lines that a slow reader has yet to take.
  void finish(SteadyTime deadline) const;

 private:
  class Output;
  std::shared_ptr<Output> output_;
  std::shared_ptr<spdlog::logger> logger_;
};

/// One line on standard error, which is there on return unless the reader is behind. Thread-safe.
void print_warning(std::string_view rank, std::string_view message);

}  // namespace rankmeter::detail
