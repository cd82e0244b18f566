#include "sinks/console/terminal.hpp"

#include <fmt/format.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <cstdlib>
#include <exception>
#include <system_error>
#include <utility>

#include "base/text.hpp"
#include "sinks/files/descriptor.hpp"

namespace rankmeter::detail {
namespace {

bool takes_colour(int descriptor) {
  // mpiexec gives each rank a terminal, even when its own output goes to a file.
  if (std::getenv("OMPI_COMM_WORLD_RANK") != nullptr) return false;
  const char* const refused = std::getenv("NO_COLOR");
  const char* const terminal = std::getenv("TERM");
  return ::isatty(descriptor) != 0 && (refused == nullptr || *refused == '\0') &&
         terminal != nullptr && std::string_view(terminal) != "dumb";
}

}  // namespace

/// spdlog's own console sinks go through stdio's buffer and share one global mutex.
class Terminal::Output final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit Output(int descriptor) : descriptor_(descriptor), colour_(takes_colour(descriptor)) {}

  /// The logger would swallow an exception, so it is carried around it.
  void throw_if_failed() {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t formatted;
    formatter_->format(message, formatted);
    std::string line(formatted.data(), formatted.size());
    if (colour_ && message.color_range_start < message.color_range_end) {
      line.insert(message.color_range_end, "\x1b[m");
      line.insert(message.color_range_start,
                  message.level == spdlog::level::warn ? "\x1b[33m" : "\x1b[32m");
    }
    try {
      write_all(descriptor_, line);
    } catch (const std::system_error& error) {
      failure_ =
          std::make_exception_ptr(std::system_error(error.code(), "cannot write to the console"));
    }
  }
  void flush_() override {}

  int descriptor_;
  bool colour_;
  std::exception_ptr failure_;
};

Terminal::Terminal(int descriptor, const std::string& pattern)
    : output_(std::make_shared<Output>(descriptor)),
      logger_(std::make_shared<spdlog::logger>("rankmeter", output_)) {
  logger_->set_pattern(pattern);
}

void Terminal::print(std::string_view text, Level level) {
  logger_->log(level == Level::warning ? spdlog::level::warn : spdlog::level::info,
               spdlog::string_view_t(printable(text)));
  output_->throw_if_failed();
}

// Forked children call this too, so it takes no lock and reads no time zone, as a logger would.
void print_warning(int rank, std::string_view message) {
  try {
    write_all(STDERR_FILENO,
              fmt::format("rankmeter warning (rank {}): {}\n", rank, printable(message)));
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): nowhere is left to say so
  }
}

}  // namespace rankmeter::detail
