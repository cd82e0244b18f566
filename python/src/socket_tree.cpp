// It runs on a thread that never needs the GIL, so a trainer that keeps that holds up no other
// rank.
#include "socket_tree.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <future>
#include <span>
#include <system_error>

#include "base/worker.hpp"

namespace rankmeter::python {
namespace {

/// A peer's rank, and a blocking socket to it.
using Edge = std::pair<int, int>;

/// The numbers of sums and of maxima, then the sums, then the maxima.
using Message = std::vector<double>;
constexpr std::size_t header = 2;

template <typename Byte, typename Call>
void transfer(const Edge& edge, std::span<Byte> bytes, const Call& call) {
  while (!bytes.empty()) {
    const ssize_t moved = call(edge.second, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (moved > 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(moved));
    } else if (const int error = moved < 0 ? errno : 0; error != EINTR) {
      throw std::runtime_error(
          "the connection to rank " + std::to_string(edge.first) +
          (error == 0 ? " was closed" : " failed: " + std::generic_category().message(error)));
    }
  }
}

void send_to(const Edge& edge, const Message& message) {
  transfer(edge, std::as_bytes(std::span(message)), ::send);
}

Message receive_like(const Edge& edge, const Message& mine) {
  Message theirs(mine.size());
  transfer(edge, std::as_writable_bytes(std::span(theirs).first(header)), ::recv);
  if (theirs[0] != mine[0] || theirs[1] != mine[1]) {
    throw std::runtime_error("rank " + std::to_string(edge.first) + " is in another all-reduce");
  }
  transfer(edge, std::as_writable_bytes(std::span(theirs).subspan(header)), ::recv);
  return theirs;
}

/// One rank's place in a tree of ranks. It owns its sockets. One thread at a time calls it, and no
/// call waits for a peer. Destroying it ends an unfinished all-reduce, for the peers too.
class SocketTree {
 public:
  SocketTree(std::optional<Edge> parent, std::vector<Edge> children)
      : parent_(std::move(parent)), children_(std::move(children)) {}
  SocketTree(const SocketTree&) = delete;
  SocketTree& operator=(const SocketTree&) = delete;

  ~SocketTree() {
    cut();
    worker_.stop();
    for (const Edge& edge : edges()) close(edge.second);
  }

  void start(const nb::bytearray& sums, const nb::bytearray& maxima) {
    const std::size_t summed = sums.size() / sizeof(double);
    const std::size_t maximised = maxima.size() / sizeof(double);
    Message mine = {static_cast<double>(summed), static_cast<double>(maximised)};
    mine.resize(header + summed + maximised);
    std::memcpy(mine.data() + header, sums.data(), summed * sizeof(double));
    std::memcpy(mine.data() + header + summed, maxima.data(), maximised * sizeof(double));
    const auto task = std::make_shared<std::packaged_task<Message()>>(
        [this, mine = std::move(mine)]() mutable { return all_reduce(std::move(mine)); });
    result_ = task->get_future();
    worker_.push([task] { (*task)(); });
  }

  /// Whether it has ended. If so, the arguments of `start` now hold the result.
  bool poll(nb::bytearray sums, nb::bytearray maxima) {
    if (result_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
    const Message result = result_.get();
    const auto bytes = std::as_bytes(std::span(result).subspan(header));
    if (bytes.size() != sums.size() + maxima.size()) throw std::invalid_argument("other operands");
    std::memcpy(sums.data(), bytes.data(), sums.size());
    std::memcpy(maxima.data(), bytes.data() + sums.size(), maxima.size());
    return true;
  }

 private:
  Message all_reduce(Message values) const try {
    const std::size_t first_maximum = header + static_cast<std::size_t>(values[0]);
    for (const Edge& child : children_) {
      const Message theirs = receive_like(child, values);
      for (std::size_t i = header; i < values.size(); ++i) {
        values[i] = i < first_maximum ? values[i] + theirs[i] : std::max(values[i], theirs[i]);
      }
    }
    if (parent_) {
      send_to(*parent_, values);
      values = receive_like(*parent_, values);
    }
    for (const Edge& child : children_) send_to(child, values);
    return values;
  } catch (const std::exception&) {
    cut();  // Only its neighbours see a rank die. This passes the news on.
    throw;
  }

  [[nodiscard]] std::vector<Edge> edges() const {
    std::vector<Edge> all = children_;
    if (parent_) all.push_back(*parent_);
    return all;
  }

  /// Unlike `close`, this wakes a call that waits, and works although a forked child has a copy.
  void cut() const {
    for (const Edge& edge : edges()) shutdown(edge.second, SHUT_RDWR);
  }

  const std::optional<Edge> parent_;
  const std::vector<Edge> children_;
  std::future<Message> result_;
  detail::Worker worker_{"rankmeter-tcp"};
};

}  // namespace

void bind_socket_tree(nb::module_& module) {
  nb::class_<SocketTree>(module, "_SocketTree")
      .def(nb::init<std::optional<Edge>, std::vector<Edge>>(), nb::arg("parent").none(),
           nb::arg("children"))
      .def("start", &SocketTree::start)
      .def("poll", &SocketTree::poll);
}

}  // namespace rankmeter::python
