// A communicator over a c10d store.
//
// A private Gloo group would do as well, but torch's packages lack the headers that make one, and a
// group's own back end would order our all-reduces among the trainer's. A store is in every build.
#include "comm/communicator.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <future>
#include <random>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "comm/launcher.hpp"
#include "rankmeter/torch.hpp"

namespace rankmeter {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using StorePtr = c10::intrusive_ptr<::c10d::Store>;
using detail::Reduction;
using detail::TransportError;

std::string random_key() {
  std::random_device source;
  return std::to_string(std::uniform_int_distribution<std::uint64_t>()(source));
}

/// One rank's place in a tree of ranks. Each edge is a pair of keys, which are deleted as they are
/// read, so the store does not grow. A rank's traffic does not depend on the size of the job.
class Tree {
 public:
  /// Collective.
  Tree(StorePtr store, int rank, int size, Seconds timeout)
      : original_(std::move(store)),
        // A connection of our own, since a trainer that waits for a key holds up its one.
        store_(c10::make_intrusive<::c10d::PrefixStore>("rankmeter", original_->clone())) {
    const std::string announced = rank > 0 ? announce(rank) : "";
    for (int child = rank * fan_in + 1; child <= (rank + 1) * fan_in && child < size; ++child) {
      children_.push_back(admit(child, timeout));
    }
    if (rank > 0) parent_ = join((rank - 1) / fan_in, announced, timeout);
  }

  /// Collective. Only `abandon` ends its wait for a peer.
  Reduction all_reduce(Reduction operands) {
    std::vector<double> all = operands.sums;
    all.insert(all.end(), operands.maxima.begin(), operands.maxima.end());
    const std::size_t sums = operands.sums.size();
    std::size_t done = 0;
    do {  // An empty all-reduce is still a barrier.
      const auto piece = std::span(all).subspan(done, std::min(all.size() - done, max_piece));
      reduce_piece(piece, sums - std::min(sums, done));
      done += piece.size();
    } while (done < all.size());
    std::ranges::copy(std::span(all).first(sums), operands.sums.begin());
    std::ranges::copy(std::span(all).subspan(sums), operands.maxima.begin());
    return operands;
  }

  /// Thread-safe.
  void abandon() { abandoned_ = true; }

 private:
  static constexpr int fan_in = 4;
  static constexpr std::size_t max_piece = 1 << 19;  // TCPStore refuses values over 8 MiB.
  static constexpr Seconds forever = Seconds::max();

  struct Edge {
    int peer;
    std::string name;

    [[nodiscard]] std::string up() const { return name + "/up"; }
    [[nodiscard]] std::string down() const { return name + "/down"; }
  };

  // Keys outlive an elastic restart, and nodes can disagree on how many restarts there were. So an
  // edge's name is proved fresh: the child announces a random key, the parent puts a random name
  // there, and the child answers under that name. A dead child's announcement is never answered.

  static std::string door(int child) { return "child/" + std::to_string(child); }

  std::string announce(int rank) {
    std::string key = random_key();
    store_->set(door(rank), key);
    return key;
  }

  Edge admit(int child, Seconds timeout) {
    Edge edge{child, random_key()};
    std::string announced;
    await(child, timeout, [&] {
      if (store_->check({edge.name})) return true;
      if (!store_->check({door(child)})) return false;
      if (std::string key = store_->get_to_str(door(child)); key != announced) {
        announced = std::move(key);
        store_->set(announced, edge.name);
      }
      return false;
    });
    for (const std::string& key : {door(child), announced, edge.name}) store_->deleteKey(key);
    return edge;
  }

  Edge join(int parent, const std::string& announced, Seconds timeout) {
    await(parent, timeout, [&] { return store_->check({announced}); });
    Edge edge{parent, store_->get_to_str(announced)};
    store_->set(edge.name, "");
    // Only then is the door free for this rank's next communicator.
    await(parent, timeout, [&] { return !store_->check({edge.name}); });
    return edge;
  }

  /// Adds the first `sums` values over the ranks, and takes the maximum of the rest.
  void reduce_piece(std::span<double> values, std::size_t sums) {
    std::vector<double> theirs(values.size());
    for (const Edge& child : children_) {
      receive(child.peer, child.up(), theirs);
      store_->deleteKey(child.up());
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = i < sums ? values[i] + theirs[i] : std::max(values[i], theirs[i]);
      }
    }
    if (parent_) {
      send(parent_->up(), values);
      receive(parent_->peer, parent_->down(), values);
    }
    for (const Edge& child : children_) send(child.down(), values);
    // A rank ends after all those below it, so rank 0, which may host the store, ends last.
    for (const Edge& child : children_) {
      await(child.peer, forever, [&] { return !store_->check({child.down()}); });
    }
    if (parent_) store_->deleteKey(parent_->down());
  }

  void send(const std::string& key, std::span<const double> values) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
    store_->set(key, std::vector(bytes, bytes + values.size_bytes()));
  }

  void receive(int peer, const std::string& key, std::span<double> values) {
    await(peer, forever, [&] { return store_->check({key}); });
    const std::vector<std::uint8_t> bytes = store_->get(key);
    if (bytes.size() != values.size_bytes()) {
      throw TransportError("rank " + std::to_string(peer) + " is in another all-reduce");
    }
    std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(values.data()));
  }

  /// Polls, since a store's own wait cannot be interrupted. Each pause is a quarter of the time
  /// waited so far, so ranks that wait for a straggler put little load on the store.
  template <typename Condition>
  void await(int peer, Seconds timeout, const Condition& holds) const {
    const auto start = Clock::now();
    while (!holds()) {
      const Seconds waited = Clock::now() - start;
      if (abandoned_ || waited > timeout) {
        throw TransportError("rank " + std::to_string(peer) + " did not answer in time");
      }
      std::this_thread::sleep_for(std::clamp<Seconds>(waited / 4, 100us, 50ms));
    }
  }

  StorePtr original_;  // It may be the server.
  StorePtr store_;
  std::optional<Edge> parent_;
  std::vector<Edge> children_;
  std::atomic<bool> abandoned_ = false;
};

/// Any call to a store blocks while its server is stopped, so each all-reduce gets a thread.
class StoreCommunicator final : public Communicator {
 public:
  StoreCommunicator(const StorePtr& store, int rank, int size, Seconds timeout)
      : rank_(rank), size_(size), tree_(std::make_shared<Tree>(store, rank, size, timeout)) {}

  ~StoreCommunicator() override {
    tree_->abandon();
    if (!worker_.joinable()) return;
    if (result_.wait_for(1s) == std::future_status::ready) {
      worker_.join();
    } else {
      worker_.detach();  // It shares ownership of all that it touches.
    }
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void start(Reduction operands) override {
    std::packaged_task task(
        [tree = tree_](Reduction mine) { return tree->all_reduce(std::move(mine)); });
    result_ = task.get_future();
    worker_ = std::thread(std::move(task), std::move(operands));
  }

  bool wait(std::chrono::nanoseconds slice) override {
    if (result_.wait_for(slice) != std::future_status::ready) return false;
    worker_.join();
    try {
      reduced_ = result_.get();
    } catch (const c10::Error& error) {
      throw TransportError(error.what_without_backtrace());
    }
    return true;
  }

  Reduction finish() override { return std::move(reduced_); }

 private:
  int rank_;
  int size_;
  std::shared_ptr<Tree> tree_;
  std::future<Reduction> result_;
  std::thread worker_;
  Reduction reduced_;
};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

StorePtr open_store(const detail::Launch& launch, Seconds timeout) {
  const std::string host = variable("MASTER_ADDR");
  const std::string port = variable("MASTER_PORT");
  ::c10d::TCPStoreOptions options{
      .port = 0,
      // Under torchrun the agent usually serves the store, and every rank is a client.
      .isServer = launch.rank == 0 && variable("TORCHELASTIC_USE_AGENT_STORE") != "True",
      .waitWorkers = false,
      .timeout = std::chrono::ceil<std::chrono::milliseconds>(std::min<Seconds>(timeout, 24h)),
      .multiTenant = true};
  const char* end = port.data() + port.size();
  if (std::from_chars(port.data(), end, options.port).ptr != end || options.port == 0 ||
      host.empty()) {
    throw std::runtime_error(launch.launcher + " started " + std::to_string(launch.size) +
                             " ranks, but MASTER_ADDR and MASTER_PORT do not name rank 0's host "
                             "and a port: set them, or use rankmeter::mpi");
  }
  auto store = c10::make_intrusive<::c10d::TCPStore>(host, options);
  // The server stays until the process ends: a rank may already have connected for its next logger
  // when rank 0 closes this one.
  if (options.isServer) c10::raw::intrusive_ptr::incref(store.get());
  return store;
}

template <typename Open>
std::shared_ptr<Communicator> connect(const Open& open, int rank, int size, Seconds timeout) {
  if (rank < 0 || rank >= size || !(timeout > 0s)) {
    throw std::invalid_argument("a c10d communicator needs 0 <= rank < size, and a timeout over 0");
  }
  const std::string failed = "rankmeter's ranks could not meet at the c10d store: ";
  try {
    return std::make_shared<StoreCommunicator>(open(), rank, size, timeout);
  } catch (const c10::Error& error) {
    throw std::runtime_error(failed + error.what_without_backtrace());
  } catch (const TransportError& error) {
    throw std::runtime_error(failed + error.what());
  }
}

}  // namespace

std::shared_ptr<Communicator> c10d(const StorePtr& store, int rank, int world_size,
                                   Seconds timeout) {
  if (!store) throw std::invalid_argument("rankmeter::c10d needs a store, or a group that has one");
  return connect([&] { return store; }, rank, world_size, timeout);
}

std::shared_ptr<Communicator> c10d(const ::c10d::ProcessGroup& group, Seconds timeout) {
  return c10d(group.getStore(), group.getRank(), group.getSize(), timeout);
}

std::shared_ptr<Communicator> c10d_from_env(Seconds timeout) {
  const std::optional<detail::Launch> launch = detail::find_launch();
  if (!launch || launch->size == 1) return nullptr;
  return connect([&] { return open_store(*launch, timeout); }, launch->rank, launch->size, timeout);
}

}  // namespace rankmeter
