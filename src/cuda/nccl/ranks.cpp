#include "cuda/nccl/ranks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <thread>

#include "comm/launcher.hpp"
#include "rankmeter/nccl.hpp"

namespace rankmeter::detail::cuda {
namespace {

using Result = NcclLibrary::Result;

constexpr std::size_t arena_bytes = 4 << 20;

/// Whether the call has ended. One on a non-blocking communicator may still be in progress.
bool has_ended(const NcclLibrary& library, Result result) {
  if (result == Result::success || result == Result::in_progress) return result == Result::success;
  throw TransportError(
      fmt::format("the trainer's communicator has failed: {}", library.error_string(result)));
}

int ask(const NcclLibrary& library, Result (*question)(ncclComm*, int*), ncclComm* trainers) {
  int answer = 0;
  has_ended(library, question(trainers, &answer));
  return answer;
}

/// Waits until the trainer's communicator takes another call.
void await_idle(const NcclLibrary& library, ncclComm* trainers, const WaitLimit& limit) {
  const bool idle = limit.wait([&](std::chrono::nanoseconds slice) {
    Result state{};
    has_ended(library, library.async_error(trainers, &state));
    if (has_ended(library, state)) return true;
    std::this_thread::sleep_for(slice);
    return false;
  });
  if (!idle) throw TransportError(limit.lateness(other_ranks));
}

}  // namespace

NcclRanks::NcclRanks(const NcclLibrary& library, ncclComm* trainers, Seconds timeout)
    : library_(library),
      rank_(ask(library, library.user_rank, trainers)),
      size_(ask(library, library.count, trainers)),
      context_(ask(library, library.device, trainers)),
      nccl_(std::make_shared<Nccl>(context_)) {
  const WaitLimit limit(timeout);
  if (size_ > 1) {  // Or there is nothing to all-reduce.
    const Scope scope(context_);
    await_earlier_work(limit);
    stream_ = make_stream();
    staging_ = std::make_shared<Staging>(context_, arena_bytes);
    join(share_id(trainers, limit), limit);
  }
  find_global_rank(limit);
}

void NcclRanks::meet_again(Seconds timeout) {
  const WaitLimit limit(timeout);
  const Scope scope(context_);
  await_earlier_work(limit);  // A GPU that still waits for the late rank does not use up the try.
  join(std::exchange(next_id_, {}), limit);
}

/// The trainer's collectives may still run, on streams that we do not know. Ours must follow them.
void NcclRanks::await_earlier_work(const WaitLimit& limit) const {
  std::future<void> earlier = context_.synchronize();
  if (!limit.wait(
          [&](auto slice) { return earlier.wait_for(slice) == std::future_status::ready; })) {
    throw TransportError("the GPU's earlier work did not end in time");
  }
  earlier.get();
}

void NcclRanks::join(const NcclLibrary::Id& id, const WaitLimit& limit) {
  nccl_->join(library_, id, rank_, size_, limit.timeout(), *staging_, stream_.get());
  if (library_.config.blocking != 0) return;
  const NcclLibrary::Id next = make_id();
  std::ranges::transform(sum({next.begin(), next.end()}, limit), next_id_.begin(),
                         [](double byte) { return static_cast<char>(byte); });
}

/// A process that forks its ranks gives them all the number that the launcher gave it.
void NcclRanks::find_global_rank(const WaitLimit& limit) {
  const std::optional<Launch> launch = find_launch();
  std::vector<double> launched(static_cast<std::size_t>(size_));
  launched[static_cast<std::size_t>(rank_)] = launch ? launch->rank : -1;
  if (size_ > 1) launched = sum(std::move(launched), limit);
  if (launch && std::set(launched.begin(), launched.end()).size() == launched.size()) {
    global_rank_ = launch->rank;
  }
}

std::vector<double> NcclRanks::sum(std::vector<double> values, const WaitLimit& limit) {
  start({.sums = std::move(values)});
  if (limit.wait([this](auto slice) { return wait(slice); })) return finish().sums;
  give_up();
  throw TransportError(limit.lateness(other_ranks));
}

NcclLibrary::Id NcclRanks::make_id() const {
  NcclLibrary::Id id{};
  return rank_ == 0 && library_.get_unique_id(&id) == Result::success ? id : NcclLibrary::Id{};
}

/// Rank 0's bytes cross as a sum. If it has none to give, all ranks get zeros and fail together.
NcclLibrary::Id NcclRanks::share_id(ncclComm* trainers, const WaitLimit& limit) {
  NcclLibrary::Id id = make_id();
  Transfer transfer = staging_->lend(sizeof id, stream_.get());
  std::ranges::copy(id, transfer.host<char>());
  transfer.upload(sizeof id);
  has_ended(library_, library_.all_reduce(transfer.device<char>(), transfer.device<char>(),
                                          sizeof id, NcclLibrary::Type::uint8,
                                          NcclLibrary::Operator::sum, trainers, stream_.get()));
  await_idle(library_, trainers, limit);
  transfer.download(sizeof id);
  if (!limit.wait([&](auto slice) { return transfer.wait(slice); })) {
    throw TransportError(limit.lateness(other_ranks) +
                         ", and an all-reduce on the trainer's communicator still waits for them");
  }
  std::copy_n(transfer.host<char>(), id.size(), id.begin());
  if (id == NcclLibrary::Id{}) throw TransportError("NCCL failed to make an identifier on rank 0");
  return id;
}

void NcclRanks::start(Reduction operands) {
  const Scope scope(context_);
  const Operands lengths(operands.sums.size(), operands.maxima.size());
  Transfer transfer = staging_->lend(lengths.bytes(), stream_.get());
  std::ranges::copy(operands.sums, transfer.host<double>());
  std::ranges::copy(operands.maxima, transfer.host<double>(lengths.maxima_offset()));
  transfer.upload(lengths.bytes());
  running_ = nccl_->all_reduce(std::move(transfer), lengths, stream_.get());
}

// An abort may cut off what this rank has yet to send of its last all-reduce, and a peer would wait
// for that until its timeout. Once one more has ended, every rank has all of the last.
void NcclRanks::part() noexcept {
  try {
    if (size_ > 1 && nccl_->is_alive()) sum({0}, WaitLimit(Seconds(1)));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nothing is lost by it.
  }
  nccl_->abort();
}

}  // namespace rankmeter::detail::cuda

std::shared_ptr<rankmeter::Communicator> rankmeter::nccl(ncclComm* comm, Seconds timeout) {
  using namespace detail::cuda;
  if (comm == nullptr) {
    throw std::invalid_argument(
        "rankmeter::nccl was given a null communicator: only members make a logger");
  }
  if (!(timeout > Seconds::zero())) {
    throw std::invalid_argument("timeout must be a positive number of seconds");
  }
  try {
    const NcclLibrary library(NcclLibrary::Use::alone);
    await_idle(library, comm, detail::WaitLimit(timeout));
    return std::make_shared<NcclRanks>(library, comm, timeout);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("cannot reach the ranks through NCCL: {}", error.what()));
  }
}
