#include "sinks/files/descriptor.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#include <system_error>

namespace rankmeter::detail {
namespace {

/// Blocks, on this thread alone, the signals that a failed write sends to the writing thread. The
/// handlers are the trainer's and stay as they are.
class WriteSignalsHeld {
 public:
  WriteSignalsHeld() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGPIPE);
    sigaddset(&signals_, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals_, &before_);
  }
  WriteSignalsHeld(const WriteSignalsHeld&) = delete;
  WriteSignalsHeld& operator=(const WriteSignalsHeld&) = delete;
  ~WriteSignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  void discard_pending() const {
    const timespec at_once{};
    sigtimedwait(&signals_, nullptr, &at_once);
  }

 private:
  sigset_t signals_{};
  sigset_t before_{};
};

}  // namespace

std::size_t write_some(int descriptor, std::string_view bytes) {
  const WriteSignalsHeld held;
  while (true) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    const int error = count == 0 ? ENOSPC : errno;
    // A pipe whose reader leaves in mid-write gives both a count and the signal.
    if (count != std::ssize(bytes)) held.discard_pending();
    if (count > 0) return static_cast<std::size_t>(count);
    if (error == EAGAIN) {  // Launchers may hand us a non-blocking pipe.
      pollfd room{.fd = descriptor, .events = POLLOUT, .revents = 0};
      ::poll(&room, 1, -1);
    } else if (error != EINTR) {
      throw std::system_error(error, std::generic_category());
    }
  }
}

void write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) bytes.remove_prefix(write_some(descriptor, bytes));
}

}  // namespace rankmeter::detail
