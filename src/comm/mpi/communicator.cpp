#include "comm/communicator.hpp"

#include <array>
#include <thread>

#include "comm/mpi/channel.hpp"
#include "comm/mpi/mailbox.hpp"
#include "comm/mpi/tree.hpp"
#include "rankmeter/mpi.hpp"

namespace rankmeter {
namespace {

using detail::Reduction;
using detail::mpi::Channel;
using detail::mpi::check;

/// Calls `action` at the start of `MPI_Finalize`, where collectives still work.
void before_finalize(std::function<void()> action) {
  const auto run = [](MPI_Comm, int, void* value, void*) {
    const std::unique_ptr<std::function<void()>> owned(static_cast<std::function<void()>*>(value));
    (*owned)();
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run, &key, nullptr),
        "MPI_Comm_create_keyval");
  check(MPI_Comm_set_attr(MPI_COMM_SELF, key, new std::function<void()>(std::move(action))),
        "MPI_Comm_set_attr");
  MPI_Comm_free_keyval(&key);
}

/// MPI's own all-reduce, which serves until the first restart.
class Collective {
 public:
  explicit Collective(Channel& channel) : channel_(channel) {}
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;

  ~Collective() {
    if (!running_) return;
    // MPI can neither cancel nor free a collective, and may yet write to its buffers.
    [[maybe_unused]] const State* abandoned = state_.release();
    channel_.keep();
  }

  void start(Reduction operands) { state_->operands = std::move(operands); }

  bool advance() {
    if (!running_) launch();
    int done = 0;
    check(MPI_Testall(2, state_->requests.data(), &done, MPI_STATUSES_IGNORE), "MPI_Iallreduce");
    return done != 0;
  }

  Reduction finish() {
    running_ = false;
    return std::move(state_->operands);
  }

 private:
  struct State {
    std::array<MPI_Request, 2> requests = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    Reduction operands;
  };

  void launch() {
    running_ = true;
    const auto reduce = [&](std::vector<double>& values, MPI_Op op, MPI_Request& request) {
      if (values.empty() || channel_.size() == 1) return;
      check(MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE,
                           op, channel_.comm(), &request),
            "MPI_Iallreduce");
    };
    reduce(state_->operands.sums, MPI_SUM, state_->requests[0]);
    reduce(state_->operands.maxima, MPI_MAX, state_->requests[1]);
  }

  Channel& channel_;
  bool running_ = false;
  std::unique_ptr<State> state_ = std::make_unique<State>();
};

class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(MPI_Comm parent) : channel_(std::make_shared<Channel>(parent)) {
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    allows_threads_ = level == MPI_THREAD_MULTIPLE;
    MPI_Comm_rank(MPI_COMM_WORLD, &global_rank_);
  }

  [[nodiscard]] int rank() const override { return channel_->rank(); }
  [[nodiscard]] int size() const override { return channel_->size(); }
  [[nodiscard]] std::optional<int> global_rank() const override { return global_rank_; }
  [[nodiscard]] bool allows_threads() const override { return allows_threads_; }

  void start(Reduction operands) override {
    if (epoch_ == 0) {
      collective_.start(std::move(operands));
    } else {
      tree_.start(epoch_, std::move(operands));
    }
    advance_once();
  }

  bool wait(std::chrono::nanoseconds slice) override {
    if (advance()) return true;
    // MPI's own waits spin, and would take the core from the trainer.
    std::this_thread::sleep_for(slice);
    return advance();
  }

  Reduction finish() override { return epoch_ == 0 ? collective_.finish() : tree_.finish(); }

  std::shared_ptr<detail::Mailbox> open_mailbox() override {
    return size() == 1 ? nullptr : detail::mpi::open_mailbox(channel_);
  }

  void restart(std::uint64_t epoch) override {
    channel_->keep();
    epoch_ = epoch;
  }

  void on_shutdown(std::function<void()> close) override { before_finalize(std::move(close)); }

 private:
  bool advance_once() {
    return channel_->ready() && (epoch_ == 0 ? collective_.advance() : tree_.advance());
  }

  bool advance() {
    for (int i = 0; i < detail::mpi::calls_per_poll; ++i) {
      if (advance_once()) return true;
    }
    return false;
  }

  std::shared_ptr<Channel> channel_;
  int global_rank_ = 0;
  bool allows_threads_ = false;
  std::uint64_t epoch_ = 0;
  Collective collective_{*channel_};
  detail::mpi::Tree tree_{*channel_};
};

/// The classes here derive from private ones of librankmeter.so. With a reference to its C++
/// interface, the loader refuses the librankmeter.so of another release.
[[gnu::used]] constexpr auto same_release = &self;

}  // namespace

std::shared_ptr<Communicator> mpi(MPI_Comm comm) {
  if (!detail::mpi::is_running()) {
    throw std::logic_error("rankmeter::mpi needs MPI: call it between MPI_Init and MPI_Finalize");
  }
  if (comm == MPI_COMM_NULL) {
    throw std::invalid_argument(
        "rankmeter::mpi was given MPI_COMM_NULL: only members make a logger");
  }
  int inter = 0;
  MPI_Comm_test_inter(comm, &inter);
  if (inter != 0) throw std::invalid_argument("rankmeter::mpi needs an intracommunicator");
  return std::make_shared<MpiCommunicator>(comm);
}

}  // namespace rankmeter
