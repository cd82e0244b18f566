// The seam to whatever connects the ranks on the host.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "comm/mailbox.hpp"

namespace rankmeter {
namespace detail {

/// The operands of one all-reduce. Every rank gives the same lengths; either may be 0.
struct Reduction {
  std::vector<double> sums{};
  std::vector<double> maxima{};  // Never NaN.
};

/// A peer or a transport has failed, or a wait for one has reached its deadline.
class TransportError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace detail

/// One collective is all that an implementation provides; `Peers` builds the others from it and
/// keeps the deadlines. Calls never overlap, and one all-reduce runs at a time.
class Communicator {
 public:
  virtual ~Communicator() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// This rank's number in the whole job, if the transport knows it.
  [[nodiscard]] virtual std::optional<int> global_rank() const { return {}; }
  /// The CUDA device through which it reaches the other ranks, if it has no way over the host.
  [[nodiscard]] virtual std::optional<int> device() const { return {}; }
  /// Whether a background thread may call it while the trainer communicates.
  [[nodiscard]] virtual bool allows_threads() const { return true; }

  /// Starts an all-reduce and returns without waiting for a peer.
  virtual void start(detail::Reduction operands) = 0;
  /// Waits about `slice` at most, without spinning, and says whether the all-reduce has ended. Any
  /// exception means that it never will. A caller that gives up calls `restart` or nothing, so what
  /// an unfinished all-reduce may still touch must outlive the communicator.
  virtual bool wait(std::chrono::nanoseconds slice) = 0;
  /// The result, after `wait` has returned true. It has the same bits on every rank.
  virtual detail::Reduction finish() = 0;

  /// An all-reduce has failed or is late, and the caller has stopped waiting for it.
  virtual void give_up() noexcept {}
  /// The last call. Unless they have given up, the other ranks make it too.
  virtual void part() noexcept {}

  /// Local, and once, after the first all-reduce has ended. The result may outlive this. Without a
  /// mailbox, ranks that were given up are reached again only if it `meets_unaided`.
  virtual std::shared_ptr<detail::Mailbox> open_mailbox() { return nullptr; }
  /// Local; does not wait. Forgets the all-reduce that is unfinished or has failed, if there is
  /// one. Later ones meet only those of ranks that have named the same epoch. The first epoch is 0,
  /// and they rise, but a rank may leave some out.
  virtual void restart(std::uint64_t /*epoch*/) {}
  /// Whether ranks without a mailbox can still meet again, by each calling `meet_again` in its next
  /// window. That takes the place of `restart`, is collective, and throws if it has waited in vain.
  [[nodiscard]] virtual bool meets_unaided() const { return false; }
  virtual void meet_again(std::chrono::duration<double> /*timeout*/) {}

  /// Sets what to call if the transport is about to go away, as in `MPI_Finalize`.
  virtual void on_shutdown(std::function<void()> /*close*/) {}  // NOLINT(performance-*)

  /// True for the first logger that asks. Two would mix their collectives.
  [[nodiscard]] bool claim() { return !claimed_.exchange(true); }

 private:
  std::atomic<bool> claimed_ = false;
};

}  // namespace rankmeter
