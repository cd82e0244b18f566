// A console whose reader has stopped, or is slow.
#include "sinks/console/line_writer.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <array>
#include <thread>

#include "sinks/console/console.hpp"

namespace rankmeter::detail {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class UnreadPipe : public ::testing::Test {
 protected:
  ~UnreadPipe() override {
    for (const int end : ends) ::close(end);
  }

  std::string read_until(std::string_view last) {
    std::string text;
    std::array<char, 65536> buffer{};
    while (!text.ends_with(last)) {
      const ssize_t size = ::read(ends[0], buffer.data(), buffer.size());
      if (size <= 0) break;
      text.append(buffer.data(), static_cast<std::size_t>(size));
    }
    return text;
  }
  static std::string line(int number) {
    return std::to_string(number) + std::string(500, '.') + '\n';
  }

  std::array<int, 2> ends = [] {
    std::array<int, 2> pair{};
    EXPECT_EQ(::pipe(pair.data()), 0);
    return pair;
  }();
};

TEST_F(UnreadPipe, HoldsNobodyUpAndGetsEveryLineInOrderOnceItIsRead) {
  const auto writer = LineWriter::of(ends[1]);
  std::string all;
  for (int i = 0; i < 1000; ++i) {
    EXPECT_EQ(writer->write(line(i)).dropped, 0);
    all += line(i);
  }
  writer->finish(never, Seconds(0.01));
  EXPECT_EQ(::fcntl(ends[1], F_GETFL) & O_NONBLOCK, 0);
  EXPECT_EQ(read_until(line(999)), all);
  writer->finish(never, std::chrono::hours(1));
}

TEST_F(UnreadPipe, LosesTheOldestLinesBeyondTheBoundAndSaysSo) {
  const auto writer = std::make_shared<LineWriter>(ends[1], 2000);
  std::int64_t dropped = 0;
  for (int i = 0; i < 1000; ++i) dropped += writer->write(line(i)).dropped;
  const std::string text = read_until(line(999));
  EXPECT_THAT(text, StartsWith(line(0)));
  EXPECT_THAT(text, HasSubstr(" lines were dropped here"));
  EXPECT_THAT(text, EndsWith(line(998) + line(999)));
  EXPECT_EQ(std::ranges::count(text, '.'), 500 * (1000 - dropped));
  writer->finish(never, std::chrono::hours(1));
}

TEST_F(UnreadPipe, ItsDropsAreCountedAndItSilencesNoOtherStream) {
  std::array<int, 2> errors{};
  ASSERT_EQ(::pipe(errors.data()), 0);
  const auto diagnostics = std::make_shared<Diagnostics>([](std::string_view) {});
  ConsoleSink sink(errors[1], ends[1], diagnostics);
  const Incident large{.kind = "stall", .message = std::string(100'000, 'x')};
  for (int i = 0; i < 50; ++i) sink.on_incident(large);
  sink.on_incident({.kind = "stall", .message = "last"});
  EXPECT_GT(diagnostics->dropped, 0);
  sink.on_report({});
  char first = 0;
  EXPECT_EQ(::read(errors[0], &first, 1), 1);
  read_until("last\n");
  for (const int end : errors) ::close(end);
}

TEST_F(UnreadPipe, AForkedChildWarnsWithoutWaitingAndItsExitWaitsForTheReader) {
  std::array<int, 2> done{};
  ASSERT_EQ(::pipe(done.data()), 0);
  LineWriter::of(STDERR_FILENO);  // The child must not take this one for its own.
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    ::dup2(ends[1], STDERR_FILENO);
    for (int i = 0; i < 500; ++i) print_warning("0", std::string(500, '.'));
    print_warning("0", "last");
    std::exit(::write(done[1], "x", 1) == 1 ? 0 : 1);
  }
  ::close(std::exchange(ends[1], -1));
  char word = 0;
  ASSERT_EQ(::read(done[0], &word, 1), 1);
  EXPECT_EQ(std::ranges::count(read_until("last\n"), '\n'), 501);
  ::waitpid(child, nullptr, 0);
  for (const int end : done) ::close(end);
}

}  // namespace
}  // namespace rankmeter::detail
