#include "communicator.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <thread>

#include "comm/communicator.hpp"
#include "interpreter.hpp"

namespace rankmeter::python {
namespace {

nb::bytearray to_bytes(const std::vector<double>& numbers) {
  return nb::bytearray(numbers.data(), numbers.size() * sizeof(double));
}

void copy_back(const SharedObject& bytes, std::vector<double>& numbers) {
  if (numbers.empty()) return;
  std::memcpy(numbers.data(), PyByteArray_AsString(bytes.get()), numbers.size() * sizeof(double));
}

/// Polls the link, so that no thread ever waits for a peer inside Python, where neither the
/// logger's deadline nor the interpreter's exit could reach it.
class LinkCommunicator final : public Communicator {
 public:
  explicit LinkCommunicator(nb::handle link)
      : link_(share(link)),
        rank_(nb::cast<int>(link.attr("rank"))),
        size_(nb::cast<int>(link.attr("size"))),
        allows_threads_(nb::cast<bool>(link.attr("allows_threads"))) {}

  ~LinkCommunicator() override {
    // An unfinished all-reduce may still touch the link's buffers, and a forked child has none of
    // the threads that Gloo would join.
    if (!unfinished_ && getpid() == process_ && try_to_close()) return;
    new (std::nothrow) SharedObject(std::move(link_));  // Left alive for good.
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] bool allows_threads() const override { return allows_threads_; }

  void start(detail::Reduction operands) override {
    operands_ = std::move(operands);
    if (size_ == 1) return;
    unfinished_ = true;
    const WithGil gil;
    sums_ = share(to_bytes(operands_.sums));
    maxima_ = share(to_bytes(operands_.maxima));
    call("start", nb::handle(sums_.get()), nb::handle(maxima_.get()));
    poll();  // Sets it going while we hold the GIL, which the trainer may then keep for long.
  }

  bool wait(std::chrono::nanoseconds slice) override {
    if (!unfinished_) return true;
    // Each poll takes the GIL from the trainer, so they are kept further apart than in C++.
    constexpr std::chrono::nanoseconds shortest = std::chrono::microseconds(200);
    std::this_thread::sleep_for(std::max(slice, shortest));
    return poll();
  }

  detail::Reduction finish() override { return std::move(operands_); }

  void on_shutdown(std::function<void()> close) override {
    const WithGil gil;
    call("on_shutdown", nb::cpp_function([close = std::move(close)] {
           const WithoutGil released;
           close();
         }));
  }

 private:
  template <typename... Arguments>
  nb::object call(const char* method, const Arguments&... arguments) {
    return invoke(nb::getattr(link_.get(), method), nb::make_tuple(arguments...));
  }

  bool poll() {
    const WithGil gil;
    if (!call("poll").is(Py_True)) return false;
    copy_back(sums_, operands_.sums);
    copy_back(maxima_, operands_.maxima);
    sums_.reset();
    maxima_.reset();
    unfinished_ = false;
    return true;
  }

  bool try_to_close() noexcept {
    try {
      const WithGil gil;
      call("close");
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  SharedObject link_;
  int rank_;
  int size_;
  bool allows_threads_;
  pid_t process_ = getpid();
  bool unfinished_ = false;
  detail::Reduction operands_;
  SharedObject sums_;
  SharedObject maxima_;
};

}  // namespace

std::shared_ptr<Communicator> to_communicator(nb::handle link) {
  if (link.is_none()) return nullptr;
  return std::make_shared<LinkCommunicator>(link);
}

}  // namespace rankmeter::python
