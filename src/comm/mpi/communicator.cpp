#include "comm/communicator.hpp"

#include <array>
#include <string>
#include <thread>

#include "rankmeter/mpi.hpp"

namespace rankmeter {
namespace {

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw detail::TransportError(std::string(call) + " failed: " + text.data());
}

bool mpi_is_running() {
  int initialised = 0;
  int finalised = 0;
  MPI_Initialized(&initialised);
  MPI_Finalized(&finalised);
  return initialised != 0 && finalised == 0;
}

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

class MpiCommunicator final : public Communicator {
 public:
  explicit MpiCommunicator(MPI_Comm parent) {
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    allows_threads_ = level == MPI_THREAD_MULTIPLE;
    check(MPI_Comm_rank(parent, &rank_), "MPI_Comm_rank");
    check(MPI_Comm_size(parent, &size_), "MPI_Comm_size");
    // The duplicate is made without blocking, so that the wait for it has a deadline too.
    if (size_ > 1) check(MPI_Comm_idup(parent, &state_->comm, &state_->duplicate), "MPI_Comm_idup");
  }

  ~MpiCommunicator() override {
    // MPI can neither cancel nor free a collective, and may yet write to its buffers.
    if (state_->duplicate != MPI_REQUEST_NULL || running_) {
      [[maybe_unused]] const State* abandoned = state_.release();
    } else if (state_->comm != MPI_COMM_NULL && mpi_is_running()) {
      MPI_Comm_free(&state_->comm);
    }
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] bool allows_threads() const override { return allows_threads_; }

  void start(detail::Reduction operands) override {
    state_->operands = std::move(operands);
    if (state_->duplicate == MPI_REQUEST_NULL) launch();
  }

  bool wait(std::chrono::nanoseconds slice) override {
    if (advance()) return true;
    // MPI's own waits spin, and would take the core from the trainer.
    std::this_thread::sleep_for(slice);
    return advance();
  }

  detail::Reduction finish() override {
    running_ = false;
    return std::move(state_->operands);
  }

  void on_shutdown(std::function<void()> close) override { before_finalize(std::move(close)); }

 private:
  struct State {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Request duplicate = MPI_REQUEST_NULL;
    std::array<MPI_Request, 2> requests = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    detail::Reduction operands;
  };

  void launch() {
    running_ = true;
    const auto reduce = [&](std::vector<double>& values, MPI_Op op, MPI_Request& request) {
      if (values.empty() || size_ == 1) return;
      check(MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE,
                           op, state_->comm, &request),
            "MPI_Iallreduce");
    };
    reduce(state_->operands.sums, MPI_SUM, state_->requests[0]);
    reduce(state_->operands.maxima, MPI_MAX, state_->requests[1]);
  }

  /// A collective moves only inside MPI's calls, one round or fragment in each.
  bool advance() {
    constexpr int tests = 8;
    int done = 0;
    for (int i = 0; i < tests && done == 0; ++i) {
      if (state_->duplicate != MPI_REQUEST_NULL) {
        int ready = 0;
        check(MPI_Test(&state_->duplicate, &ready, MPI_STATUS_IGNORE), "MPI_Comm_idup");
        if (ready == 0) continue;
        // A duplicate inherits its parent's handler, which aborts the job.
        MPI_Comm_set_errhandler(state_->comm, MPI_ERRORS_RETURN);
        launch();
      }
      check(MPI_Testall(2, state_->requests.data(), &done, MPI_STATUSES_IGNORE), "MPI_Iallreduce");
    }
    return done != 0;
  }

  int rank_ = 0;
  int size_ = 1;
  bool allows_threads_ = false;
  bool running_ = false;
  std::unique_ptr<State> state_ = std::make_unique<State>();
};

}  // namespace

std::shared_ptr<Communicator> mpi(MPI_Comm comm) {
  if (!mpi_is_running()) {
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
