// Setting NCCL up and checking it, so that every rank comes to the same verdict.
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <thread>

#include "comm/peers.hpp"
#include "cuda/nccl/communicator.hpp"

namespace rankmeter::detail::cuda {

/// Collective. Calls `attempt` until it has returned true, and returns once it has on every rank.
/// If it throws on any, or the deadline passes, all return the lowest such rank's reason.
/// `lateness` goes before "in time".
///
/// The ranks confer between polls. One that failed alone would otherwise leave the others inside
/// NCCL until the deadline, and time out itself while it waited for them.
std::optional<std::string> Nccl::poll_on_all_ranks(Peers& peers, SteadyTime deadline,
                                                   const char* lateness,
                                                   const std::function<bool()>& attempt) const {
  const WaitLimit round(std::chrono::milliseconds(50));
  for (bool done = false;;) {
    std::string failure;
    try {
      const bool late = std::chrono::steady_clock::now() >= deadline;
      done = done || round.wait([&](std::chrono::nanoseconds slice) {
        if (attempt()) return true;
        std::this_thread::sleep_for(slice);
        return false;
      });
      if (!done && late) throw TransportError(fmt::format("{} in time", lateness));
    } catch (const std::runtime_error& error) {
      failure = fmt::format("on rank {}, {}", rank_, error.what());
    }
    const Reduction any =
        peers.all_reduce({.maxima = {failure.empty() ? 0.0 : 1.0, done ? 0.0 : 1.0}});
    if (any.maxima[0] > 0) return peers.first(failure);
    if (any.maxima[1] == 0) return std::nullopt;
  }
}

std::optional<std::string> Nccl::connect(Peers& peers, Seconds timeout, Staging& staging,
                                         cudaStream_t stream) {
  rank_ = peers.rank();
  size_ = peers.size();
  timeout_ = timeout;
  const SteadyTime deadline = after(timeout);
  NcclLibrary::Id id{};
  if (auto failure = prepare(peers, deadline, id)) return failure;
  return start(id, peers, deadline, staging, stream);
}

void Nccl::join(const NcclLibrary& library, const NcclLibrary::Id& id, int rank, int size,
                Seconds timeout, Staging& staging, cudaStream_t stream) {
  library_ = library;
  rank_ = rank;
  size_ = size;
  timeout_ = timeout;
  const WaitLimit limit(timeout);
  Peers nobody(nullptr, limit);
  if (const auto failure = start(id, nobody, after(timeout), staging, stream)) {
    throw TransportError(*failure);
  }
}

std::optional<std::string> Nccl::prepare(Peers& peers, SteadyTime deadline, NcclLibrary::Id& id) {
  const auto load = [&] {
    library_.emplace();
    if (rank_ == 0) expect_progress(library_->get_unique_id(&id), "make an identifier");
    return true;
  };
  if (auto failure = poll_on_all_ranks(peers, deadline, "NCCL did not finish loading", load))
    return failure;
  std::ranges::copy(peers.first({id.data(), rank_ == 0 ? id.size() : 0}), id.begin());

  // The trainer's collectives may still run, on streams that we do not know. Ours must follow them.
  std::future<void> earlier;
  const auto follow = [&] {
    if (!earlier.valid()) earlier = context_.synchronize();
    if (earlier.wait_for(Seconds::zero()) != std::future_status::ready) return false;
    earlier.get();
    return true;
  };
  return poll_on_all_ranks(peers, deadline, "the GPU's earlier work did not end", follow);
}

std::optional<std::string> Nccl::start(const NcclLibrary::Id& id, Peers& peers, SteadyTime deadline,
                                       Staging& staging, cudaStream_t stream) {
  bool begun = false;
  auto failure = poll_on_all_ranks(peers, deadline, "NCCL did not finish its set-up", [&] {
    if (!std::exchange(begun, true)) {
      const Lock lock(mutex_);
      expect_progress(library_->init_rank(&communicator_, size_, id, rank_, &library_->config),
                      "start");
    }
    return idle();
  });
  // NCCL picks an algorithm by size, and connects it at its first use, which must not be a flush.
  for (const std::size_t names : {0, 64, 1024, 16384}) {
    if (!failure) failure = check(names, peers, deadline, staging, stream);
  }
  if (failure) abort();
  return failure;
}

/// Rank r gives (r + 1)(i + 1) at index i, so a missing rank or a shifted element shows.
std::optional<std::string> Nccl::check(std::size_t names, Peers& peers, SteadyTime deadline,
                                       Staging& staging, cudaStream_t stream) {
  const Operands operands(names);
  const std::size_t count = operands.sums + operands.maxima;
  const double size = size_;
  std::optional<Transfer> transfer;
  bool downloading = false;
  return poll_on_all_ranks(peers, deadline, "NCCL did not finish the start-up check", [&] {
    if (!transfer) {
      transfer.emplace(staging.lend(operands.bytes(), stream));
      auto* given = transfer->host<double>();
      for (std::size_t i = 0; i < count; ++i) given[i] = (rank_ + 1.0) * static_cast<double>(i + 1);
      transfer->upload(operands.bytes());
      launch(*transfer, operands, stream);
    }
    if (!idle()) return false;
    if (!std::exchange(downloading, true)) transfer->download(operands.bytes());
    if (!transfer->wait({})) return false;
    const auto* answer = transfer->host<double>();
    for (std::size_t i = 0; i < count; ++i) {
      const double factor = i < operands.sums ? size * (size + 1) / 2 : size;
      if (answer[i] != factor * static_cast<double>(i + 1)) {
        throw TransportError("NCCL gave a wrong answer in the start-up check");
      }
    }
    return true;
  });
}

}  // namespace rankmeter::detail::cuda
