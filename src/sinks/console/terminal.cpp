#include "sinks/console/terminal.hpp"

#include <fmt/format.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/text.hpp"
#include "sinks/console/line_writer.hpp"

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
  explicit Output(int descriptor)
      : writer_(LineWriter::of(descriptor)), colour_(takes_colour(descriptor)) {}

  /// Of the last line. The logger returns nothing and swallows exceptions, so it goes around it.
  LineWriter::Outcome take_outcome() { return std::exchange(outcome_, {}); }
  [[nodiscard]] const LineWriter& writer() const { return *writer_; }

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
    outcome_ = writer_->write(std::move(line));
  }
  void flush_() override {}

  std::shared_ptr<LineWriter> writer_;
  bool colour_;
  LineWriter::Outcome outcome_;
};

Terminal::Terminal(int descriptor, const std::string& pattern)
    : output_(std::make_shared<Output>(descriptor)),
      logger_(std::make_shared<spdlog::logger>("rankmeter", output_)) {
  logger_->set_pattern(pattern);
}

std::int64_t Terminal::print(std::string_view text, Level level) {
  logger_->log(level == Level::warning ? spdlog::level::warn : spdlog::level::info,
               spdlog::string_view_t(printable(text)));
  const LineWriter::Outcome outcome = output_->take_outcome();
  if (outcome.failure) throw std::system_error(outcome.failure, "cannot write to the console");
  return outcome.dropped;
}

void Terminal::finish(SteadyTime deadline) const {
  output_->writer().finish(deadline, deadline - steady_now());
}

// Forked children call this too, so it reads no time zone, as a logger would under a lock.
void print_warning(std::string_view rank, std::string_view message) {
  LineWriter::of(STDERR_FILENO)
      ->write(fmt::format("rankmeter warning (rank {}): {}\n", rank, printable(message)));
}

}  // namespace rankmeter::detail
