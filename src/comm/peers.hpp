#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/wait_limit.hpp"
#include "comm/communicator.hpp"

namespace rankmeter::detail {

/// How the error of a collective that has timed out begins.
inline constexpr std::string_view other_ranks = "the other ranks";

/// Blocking collectives over a communicator, or over one process if that is null. Each throws
/// `TransportError` on a failure or at the deadline, after which only `resume` or `restart` may
/// follow. One thread at a time, but for the getters.
class Peers {
 public:
  Peers(std::shared_ptr<Communicator> communicator, const WaitLimit& limit);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] int global_rank() const { return global_rank_; }
  /// Null for one process, and after `release`.
  [[nodiscard]] const Communicator* communicator() const { return communicator_.get(); }

  Reduction all_reduce(Reduction operands);
  /// The bytes of the lowest rank that gives any, or none.
  std::string first(std::string_view bytes);
  /// Every rank's bytes, by rank.
  std::vector<std::string> gather(std::string_view bytes);
  /// For each place in the list, the bytes of the one rank that gives any there.
  std::vector<std::string> merge(const std::vector<std::string>& own);
  void barrier();

  /// Whether the last all-reduce was given up without having failed.
  [[nodiscard]] bool is_unfinished() const { return unfinished_; }
  /// Gives that one another moment, and says whether it has ended. Its result is dropped.
  bool resume();
  /// These two are the communicator's.
  std::shared_ptr<Mailbox> open_mailbox();
  void restart(std::uint64_t epoch);

  /// Lets go of the communicator.
  void release();

 private:
  std::shared_ptr<Communicator> communicator_;
  const WaitLimit& limit_;
  int rank_;
  int size_;
  int global_rank_;
  std::atomic<bool> unfinished_ = false;
};

}  // namespace rankmeter::detail
