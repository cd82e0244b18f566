// A communicator over a c10d store.
//
// A private Gloo group cannot be given up, and torch's packages lack the headers that make one. A
// group's own back end would order our all-reduces among the trainer's. A store is in every build.
#include "comm/communicator.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <future>
#include <list>
#include <thread>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "comm/c10d/mailbox.hpp"
#include "comm/c10d/meeting.hpp"
#include "comm/c10d/tree.hpp"
#include "comm/launcher.hpp"
#include "rankmeter/torch.hpp"

namespace rankmeter {
namespace {

using namespace std::chrono_literals;
using detail::Reduction;
using detail::TransportError;
using detail::store::Place;
using detail::store::StorePtr;
using detail::store::Tree;

/// Any call to a store blocks while its server is stopped, so each all-reduce gets a thread.
class StoreCommunicator final : public Communicator {
 public:
  StoreCommunicator(StorePtr store, int rank, int size, Seconds timeout)
      : place_{std::move(store), rank, size} {
    const StorePtr connection = place_.connect();
    place_.job = detail::store::meet(place_, *connection, timeout);
    tree_ = std::make_shared<Tree>(place_, connection);
  }

  ~StoreCommunicator() override {
    abandon();
    const auto deadline = std::chrono::steady_clock::now() + 1s;
    for (Worker& worker : abandoned_) {
      if (worker.result.wait_until(deadline) == std::future_status::ready) {
        worker.thread.join();
      } else {
        worker.thread.detach();  // It shares ownership of all that it touches.
      }
    }
  }

  [[nodiscard]] int rank() const override { return place_.rank; }
  [[nodiscard]] int size() const override { return place_.size; }

  void start(Reduction operands) override {
    std::packaged_task task(
        [tree = tree_](Reduction mine) { return tree->all_reduce(std::move(mine)); });
    worker_.result = task.get_future();
    worker_.thread = std::thread(std::move(task), std::move(operands));
  }

  bool wait(std::chrono::nanoseconds slice) override {
    if (worker_.result.wait_for(slice) != std::future_status::ready) return false;
    worker_.thread.join();
    try {
      reduced_ = std::exchange(worker_.result, {}).get();
    } catch (const c10::Error& error) {
      throw TransportError(error.what_without_backtrace());
    }
    return true;
  }

  Reduction finish() override { return std::move(reduced_); }

  std::shared_ptr<detail::Mailbox> open_mailbox() override {
    return detail::store::open_mailbox(place_);
  }

  void restart(std::uint64_t epoch) override {
    abandon();
    tree_ = tree_->successor(epoch);
    abandoned_.remove_if([](Worker& worker) {
      if (worker.result.wait_for(0s) != std::future_status::ready) return false;
      worker.thread.join();
      return true;
    });
  }

 private:
  struct Worker {
    std::future<Reduction> result;
    std::thread thread;
  };

  void abandon() {
    tree_->abandon();
    if (worker_.thread.joinable()) abandoned_.push_back(std::exchange(worker_, {}));
  }

  Place place_;
  std::shared_ptr<Tree> tree_;
  Worker worker_;
  std::list<Worker> abandoned_;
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
                             "and a port: set them, or use rankmeter::mpi. For a log of this "
                             "process alone, use rankmeter::self()");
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
    throw std::runtime_error(failed + error.what() +
                             ". Every rank must call this. For a log of one process's own, give "
                             "the logger rankmeter::self()");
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
  if (!launch->size_is_known) {
    throw std::runtime_error(launch->launcher +
                             " does not say how many ranks it has started: set RANK and "
                             "WORLD_SIZE, or use rankmeter::mpi or rankmeter::self()");
  }
  return connect([&] { return open_store(*launch, timeout); }, launch->rank, launch->size, timeout);
}

}  // namespace rankmeter
