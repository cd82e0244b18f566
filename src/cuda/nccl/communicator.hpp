// The logger's own NCCL communicator.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/locks.hpp"
#include "base/wait_limit.hpp"
#include "comm/peers.hpp"
#include "cuda/nccl/library.hpp"
#include "cuda/staging.hpp"
#include "meters/device.hpp"

namespace rankmeter::detail::cuda {

/// The most windows that are in flight on NCCL.
inline constexpr std::size_t nccl_window_limit = 4;

/// The operands of an all-reduce, which lie one after the other at the start of a `Transfer`.
struct Operands {
  /// For the header and that many names.
  explicit Operands(std::size_t names)
      : sums(wire::header_sums + names * wire::row_sums),
        maxima(wire::header_maxima + names * wire::row_maxima) {}
  Operands(std::size_t sum_count, std::size_t maximum_count)
      : sums(sum_count), maxima(maximum_count) {}

  [[nodiscard]] std::size_t maxima_offset() const { return sums * sizeof(double); }
  [[nodiscard]] std::size_t bytes() const { return (sums + maxima) * sizeof(double); }

  std::size_t sums;
  std::size_t maxima;
};

/// Thread-safe, which NCCL's own calls on one communicator are not. Failures are `TransportError`.
///
/// It is limited to one block, and uses the libnccl.so.2 that the process has loaded, or else the
/// loader's. One rank alone never has one. A flush returns once NCCL's helper thread has queued the
/// all-reduce, for which it needs no peer.
///
/// A logger's construction and `close` also run all-reduces, and do not know the trainer's stream.
/// So each first waits for all work on the device. After `timeout`, construction takes the host
/// transport. `close` goes on with a warning after half of it, or a second after an exception.
/// Unfinished timings are then lost, and so is the window if a device value waits behind that work.
class Nccl : public std::enable_shared_from_this<Nccl> {
 public:
  explicit Nccl(const Context& context) : context_(context) {}
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  ~Nccl() { abort(); }

  /// Collective; waits, `timeout` at most. Sets NCCL up, and checks it on known values on `stream`.
  /// Every rank returns the same: nothing if NCCL works, or else why not.
  std::optional<std::string> connect(Peers& peers, Seconds timeout, Staging& staging,
                                     cudaStream_t stream);
  /// The same for ranks that share an identifier, and have no way to confer. A rank that fails
  /// throws, and the others may do so only at the timeout. It may follow an abort.
  void join(const NcclLibrary& library, const NcclLibrary::Id& id, int rank, int size,
            Seconds timeout, Staging& staging, cudaStream_t stream);
  /// Ends our kernels, wherever they wait; idempotent. It is also how the communicator is freed,
  /// since `ncclCommDestroy` may wait for peers.
  void abort() noexcept;

  [[nodiscard]] int rank() const { return rank_; }
  /// Whether it is set up, and not aborted.
  [[nodiscard]] bool is_alive();

  /// Queues the grouped all-reduce, in place, and then the download. It does not throw: after a
  /// failure the communicator is aborted, and the result throws.
  std::unique_ptr<Pending<Reduction>> all_reduce(Transfer transfer, Operands operands,
                                                 cudaStream_t stream);

 private:
  class Result;

  std::optional<std::string> poll_on_all_ranks(Peers& peers, SteadyTime deadline,
                                               const char* lateness,
                                               const std::function<bool()>& attempt) const;
  std::optional<std::string> prepare(Peers& peers, SteadyTime deadline, NcclLibrary::Id& id);
  std::optional<std::string> start(const NcclLibrary::Id& id, Peers& peers, SteadyTime deadline,
                                   Staging& staging, cudaStream_t stream);
  std::optional<std::string> check(std::size_t names, Peers& peers, SteadyTime deadline,
                                   Staging& staging, cudaStream_t stream);
  void launch(const Transfer& transfer, Operands operands, cudaStream_t stream);
  void await_launch();
  /// Whether NCCL's helper thread is done with the last call. Throws after an error or an abort.
  bool idle();
  void expect_progress(NcclLibrary::Result result, const char* what) const;
  void expect_alive() const RANKMETER_REQUIRES(mutex_);

  Context context_;
  // These four are set by `connect` or `join`, while no other thread uses this.
  std::optional<NcclLibrary> library_;
  int rank_ = 0;
  int size_ = 1;
  Seconds timeout_{};

  Mutex mutex_;
  ncclComm* communicator_ RANKMETER_GUARDED_BY(mutex_) = nullptr;
};

}  // namespace rankmeter::detail::cuda
