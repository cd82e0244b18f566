#include "communicator.hpp"

#include <nanobind/stl/optional.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <thread>

#include "comm/communicator.hpp"
#include "interpreter.hpp"
#include "rankmeter/nccl.hpp"

namespace rankmeter::python {
namespace {

nb::bytearray to_bytes(const std::vector<double>& numbers) {
  return nb::bytearray(numbers.data(), numbers.size() * sizeof(double));
}

void copy_back(const SharedObject& bytes, std::vector<double>& numbers) {
  if (numbers.empty()) return;
  std::memcpy(numbers.data(), PyByteArray_AsString(bytes.get()), numbers.size() * sizeof(double));
}

/// Needs the GIL.
template <typename... Arguments>
nb::object call_method(const SharedObject& object, const char* method,
                       const Arguments&... arguments) {
  return invoke(nb::getattr(object.get(), method), nb::make_tuple(arguments...));
}

bool try_to_call(const SharedObject& object, const char* method) noexcept {
  try {
    const WithGil gil;
    call_method(object, method);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void leave_alive(SharedObject object) { new (std::nothrow) SharedObject(std::move(object)); }

/// A `rankmeter._transport.link.Mailbox`.
class LinkMailbox final : public detail::Mailbox {
 public:
  explicit LinkMailbox(nb::handle mailbox) : mailbox_(share(mailbox)) {}

  ~LinkMailbox() override {
    if (getpid() != process_ || !try_to_call(mailbox_, "close")) leave_alive(std::move(mailbox_));
  }

  void post(const std::string& letter) override { give("post", letter); }

  bool collected() override {
    const WithGil gil;
    return call_method(mailbox_, "collected").is(Py_True);
  }

  std::optional<std::string> read_bulletin() override {
    const WithGil gil;
    const nb::object bulletin = call_method(mailbox_, "read_bulletin");
    if (bulletin.is_none()) return std::nullopt;
    return to_string(bulletin);
  }

  std::vector<std::string> collect() override {
    const WithGil gil;
    std::vector<std::string> letters;
    const auto collected = nb::cast<nb::list>(call_method(mailbox_, "collect"));
    for (const nb::handle letter : collected) letters.push_back(to_string(letter));
    return letters;
  }

  void announce(const std::string& bulletin) override { give("announce", bulletin); }

 private:
  static std::string to_string(nb::handle object) {
    const auto bytes = nb::cast<nb::bytes>(object);
    return {bytes.c_str(), bytes.size()};
  }

  void give(const char* method, const std::string& bytes) {
    const WithGil gil;
    call_method(mailbox_, method, nb::bytes(bytes.data(), bytes.size()));
  }

  SharedObject mailbox_;
  pid_t process_ = getpid();
};

/// A communicator that C++ has made, in place of a link.
struct NativeRanks {
  std::shared_ptr<Communicator> communicator;
};

/// Polls the link, so that no thread ever waits for a peer inside Python, where neither the
/// logger's deadline nor the interpreter's exit could reach it.
class LinkCommunicator final : public Communicator {
 public:
  explicit LinkCommunicator(nb::handle link)
      : link_(share(link)),
        rank_(nb::cast<int>(link.attr("rank"))),
        size_(nb::cast<int>(link.attr("size"))),
        global_rank_(nb::cast<std::optional<int>>(link.attr("global_rank"))),
        allows_threads_(nb::cast<bool>(link.attr("allows_threads"))) {}

  ~LinkCommunicator() override {
    // An unfinished all-reduce may still touch the link's buffers, and a forked child has none of
    // the threads that the link would join.
    const bool ended =
        getpid() == process_ && try_to_call(link_, unfinished_ ? "abandon" : "close");
    if (!ended || unfinished_) leave_alive(std::move(link_));
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] std::optional<int> global_rank() const override { return global_rank_; }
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

  std::shared_ptr<detail::Mailbox> open_mailbox() override {
    if (size_ == 1) return nullptr;
    const WithGil gil;
    const nb::object mailbox = call("open_mailbox");
    if (mailbox.is_none()) return nullptr;
    return std::make_shared<LinkMailbox>(mailbox);
  }

  void restart(std::uint64_t epoch) override {
    const WithGil gil;
    call("restart", epoch);
    unfinished_ = false;  // The link keeps alive what its transport may still touch.
  }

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
    return call_method(link_, method, arguments...);
  }

  bool poll() {
    const WithGil gil;
    try {
      if (!call("poll").is(Py_True)) return false;
    } catch (const std::runtime_error& error) {
      // A link says in such an error what has failed, and that goes into a sentence.
      constexpr std::string_view type = "RuntimeError: ";
      const std::string_view text = error.what();
      throw detail::TransportError(
          std::string(text.substr(text.starts_with(type) ? type.size() : 0)));
    }
    copy_back(sums_, operands_.sums);
    copy_back(maxima_, operands_.maxima);
    sums_.reset();
    maxima_.reset();
    unfinished_ = false;
    return true;
  }

  SharedObject link_;
  int rank_;
  int size_;
  std::optional<int> global_rank_;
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
  if (nb::isinstance<NativeRanks>(link)) return nb::cast<NativeRanks&>(link).communicator;
  return std::make_shared<LinkCommunicator>(link);
}

void bind_communicators(nb::module_& module) {
  nb::class_<NativeRanks>(module, "Communicator", "The ranks of a job. It serves one logger.",
                          nb::is_final())
      .def_prop_ro("size", [](const NativeRanks& self) { return self.communicator->size(); });
  module.def("nccl", [](std::uintptr_t comm, double timeout) {
    NativeRanks ranks;
    interruptibly([&] {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has the communicator as an address.
      ranks.communicator = nccl(reinterpret_cast<ncclComm*>(comm), Seconds(timeout));
    });
    return ranks;
  });
}

}  // namespace rankmeter::python
