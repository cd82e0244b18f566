#include "sinks/console/line_writer.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/process.hpp"
#include "sinks/files/descriptor.hpp"

namespace rankmeter::detail {
namespace {

using namespace std::chrono_literals;

constexpr Seconds longest_write = 1s;
constexpr Seconds look_period = 10ms;
// So that a run of lines shares one thread.
constexpr Seconds linger = 20ms;
constexpr Seconds patience_at_exit = 2s;
constexpr Seconds longest_exit = 30s;

/// Never destroyed, since it serves the exit, and since a forked child may have found it locked.
struct StandardWriter {
  std::shared_ptr<LineWriter> writer;
  const StandardWriter* inherited;  // Kept in reach, so that a child has no leak to report.
};

// Of standard output and standard error.
std::array<std::atomic<const StandardWriter*>, 2> standard_writers{};
// The process whose exit is yet to wait for them.
std::atomic<pid_t> exit_waits_in = 0;

void wait_at_exit() {
  if (exit_waits_in.exchange(0) != ::getpid()) return;
  const SteadyTime deadline = after(longest_exit);
  for (const int descriptor : {STDERR_FILENO, STDOUT_FILENO}) {
    LineWriter::of(descriptor)->finish(deadline, patience_at_exit);
  }
}

/// A logger that closes in an exit handler may print after ours has run, and so registers it anew.
void make_exit_wait() {
  if (exit_waits_in.exchange(::getpid()) != ::getpid()) std::atexit(wait_at_exit);
}

/// Whether a write would return at once, if only with an error.
bool has_room(int descriptor) {
  pollfd room{.fd = descriptor, .events = POLLOUT, .revents = 0};
  return ::poll(&room, 1, 0) != 0;
}

/// Of a pipe. It shows a slow reader at work, where the writer wakes only for each whole page.
int unread_bytes(int descriptor) {
  int count = 0;
  return ::ioctl(descriptor, FIONREAD, &count) == 0 ? count : 0;
}

}  // namespace

std::shared_ptr<LineWriter> LineWriter::of(int descriptor) {
  if (descriptor != STDOUT_FILENO && descriptor != STDERR_FILENO) {
    return std::make_shared<LineWriter>(descriptor);
  }
  auto& slot = standard_writers[descriptor == STDOUT_FILENO ? 0 : 1];
  const StandardWriter* found = slot;
  if (found != nullptr && found->writer->process_ == ::getpid()) return found->writer;
  auto own = std::make_unique<StandardWriter>(
      StandardWriter{std::make_shared<LineWriter>(descriptor), found});
  return slot.compare_exchange_strong(found, own.get()) ? own.release()->writer : found->writer;
}

LineWriter::Outcome LineWriter::write(std::string line) {
  Outcome outcome;
  {
    const Lock lock(mutex_);
    bytes_ += line.size();
    lines_.push_back(std::move(line));
    const std::int64_t number = ++last_given_;
    for (; bytes_ > max_bytes_ && lines_.size() > 1; lines_.pop_front()) {
      bytes_ -= lines_.front().size();
      ++outcome.dropped;
    }
    untold_drops_ += outcome.dropped;
    if (!start()) return outcome;
    if (!behind_ && await(number)) {
      outcome.failure = failure_;
      return outcome;
    }
    behind_ = true;
  }
  make_exit_wait();
  return outcome;
}

bool LineWriter::start() {
  work_.notify_one();
  if (running_) return true;
  try {
    start_thread("rankmeter-print", [self = shared_from_this()] { self->run(); }).detach();
  } catch (const std::system_error&) {
    return false;  // The next line tries again.
  }
  running_ = true;
  return true;
}

bool LineWriter::await(std::int64_t number) {
  const SteadyTime deadline = after(longest_write);
  while (last_written_ < number) {
    if (steady_now() >= deadline || !has_room(descriptor_)) return false;
    written_.wait(mutex_, after(look_period));
  }
  return true;
}

void LineWriter::run() {
  const Lock lock(mutex_);
  while (!lines_.empty()) {
    const std::string line = std::move(lines_.front());
    lines_.pop_front();
    bytes_ -= line.size();
    const std::int64_t number = last_given_ - std::ssize(lines_);
    const std::int64_t drops = std::exchange(untold_drops_, 0);
    write_began_ = steady_now();
    std::error_code failure;
    try {
      const Unlock unlocked(mutex_);
      if (drops > 0) {
        write_all(
            descriptor_,
            fmt::format("rankmeter: {} lines were dropped here, since nothing read them\n", drops));
      }
      write_all(descriptor_, line);
    } catch (const std::system_error& error) {
      failure = error.code();
    }
    failure_ = failure;
    write_began_ = never;
    last_written_ = number;
    written_.notify_all();
    if (!lines_.empty()) continue;
    behind_ = false;
    work_.wait(mutex_, after(linger));
  }
  running_ = false;
}

void LineWriter::finish(SteadyTime deadline, Seconds patience) const {
  // A write that has blocked for long may belong to a slow reader, so that gets a short look too.
  SteadyTime give_up =
      std::max(after(patience / 4), after(patience, std::min(steady_now(), write_began_.load())));
  std::pair seen(last_written_.load(), unread_bytes(descriptor_));
  while (last_written_ < last_given_ && steady_now() < std::min(deadline, give_up)) {
    std::this_thread::sleep_for(look_period);
    const std::pair now(last_written_.load(), unread_bytes(descriptor_));
    if (std::exchange(seen, now) != now) give_up = after(patience);
  }
}

}  // namespace rankmeter::detail
