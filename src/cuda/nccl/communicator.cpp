#include "cuda/nccl/communicator.hpp"

#include <fmt/format.h>

#include <thread>
#include <utility>

namespace rankmeter::detail::cuda {
namespace {

class Failed final : public Pending<Reduction> {
 public:
  explicit Failed(std::string reason) : reason_(std::move(reason)) {}

  bool wait(std::chrono::nanoseconds /*slice*/) override { throw TransportError(reason_); }
  Reduction take() override { throw TransportError(reason_); }

 private:
  std::string reason_;
};

}  // namespace

class Nccl::Result final : public Pending<Reduction> {
 public:
  Result(std::shared_ptr<Nccl> nccl, Transfer transfer, Operands operands)
      : transfer_(std::move(transfer)), nccl_(std::move(nccl)), operands_(operands) {}

  bool wait(std::chrono::nanoseconds slice) override {
    const bool ended = transfer_.wait(slice);
    // In this order: an aborted all-reduce ends too, and leaves rubbish.
    const Scope scope(nccl_->context_);
    nccl_->idle();
    return ended;
  }

  Reduction take() override {
    const double* sums = transfer_.host<double>();
    const double* maxima = sums + operands_.sums;
    return {{sums, maxima}, {maxima, maxima + operands_.maxima}};
  }

 private:
  Transfer transfer_;
  std::shared_ptr<Nccl> nccl_;
  Operands operands_;
};

void Nccl::abort() noexcept {
  ncclComm* communicator = [&] {
    const Lock lock(mutex_);
    return std::exchange(communicator_, nullptr);
  }();
  if (communicator == nullptr) return;
  context_.run_or_abandon([abort = library_->abort, communicator] { abort(communicator); });
}

std::unique_ptr<Pending<Reduction>> Nccl::all_reduce(Transfer transfer, Operands operands,
                                                     cudaStream_t stream) {
  try {
    launch(transfer, operands, stream);
    await_launch();
    transfer.download(operands.bytes());
    return std::make_unique<Result>(shared_from_this(), std::move(transfer), operands);
  } catch (const std::runtime_error& error) {
    abort();
    return std::make_unique<Failed>(error.what());
  }
}

void Nccl::launch(const Transfer& transfer, Operands operands, cudaStream_t stream) {
  using Operator = NcclLibrary::Operator;
  const Lock lock(mutex_);
  expect_alive();
  ncclComm* communicator = communicator_;
  const auto reduce = [&](std::size_t offset, std::size_t count, Operator op) {
    if (count == 0) return NcclLibrary::Result::success;
    auto* data = transfer.device<double>(offset);
    return library_->all_reduce(data, data, count, NcclLibrary::Type::float64, op, communicator,
                                stream);
  };
  // The group is ended whatever happens in it: left open, it would swallow the trainer's calls.
  for (const NcclLibrary::Result result :
       {library_->group_start(), reduce(0, operands.sums, Operator::sum),
        reduce(operands.maxima_offset(), operands.maxima, Operator::max), library_->group_end()}) {
    expect_progress(result, "launch an all-reduce");
  }
}

/// NCCL launches a group from a helper thread, and until it has, nothing can be queued behind it.
/// Peers are connected by now, so that involves neither them nor the device. It is shorter than a
/// sleep's 50 µs of slack, so the first polls only yield.
void Nccl::await_launch() {
  const SteadyTime sleep_from = after(std::chrono::milliseconds(1));
  const bool launched = WaitLimit(timeout_).wait([&](std::chrono::nanoseconds slice) {
    if (idle()) return true;
    if (std::chrono::steady_clock::now() < sleep_from) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(slice);
    }
    return false;
  });
  if (!launched) throw TransportError("NCCL did not launch an all-reduce in time");
}

bool Nccl::is_alive() {
  const Lock lock(mutex_);
  return communicator_ != nullptr;
}

bool Nccl::idle() {
  const Lock lock(mutex_);
  expect_alive();
  NcclLibrary::Result state{};
  expect_progress(library_->async_error(communicator_, &state), "give its state");
  expect_progress(state, "communicate");
  return state == NcclLibrary::Result::success;
}

void Nccl::expect_progress(NcclLibrary::Result result, const char* what) const {
  if (result == NcclLibrary::Result::success || result == NcclLibrary::Result::in_progress) return;
  throw TransportError(fmt::format("NCCL failed to {}: {}", what, library_->error_string(result)));
}

void Nccl::expect_alive() const {
  if (communicator_ == nullptr) throw TransportError("the NCCL communicator was aborted");
}

}  // namespace rankmeter::detail::cuda
