#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/wait_limit.hpp"
#include "comm/communicator.hpp"

namespace rankmeter::detail {

/// Blocking collectives over a communicator, or over one process if that is null. Each throws
/// `TransportError` on a failure or at the deadline, after which the object must not be used.
/// One thread at a time, but for `rank` and `size`.
class Peers {
 public:
  Peers(std::shared_ptr<Communicator> communicator, const WaitLimit& limit);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  Reduction all_reduce(Reduction operands);
  /// The bytes of the lowest rank that gives any, or none.
  std::string first(std::string_view bytes);
  /// Every rank's bytes, by rank.
  std::vector<std::string> gather(std::string_view bytes);
  void barrier();

  /// Lets go of the communicator.
  void release() { communicator_.reset(); }

 private:
  std::shared_ptr<Communicator> communicator_;
  const WaitLimit& limit_;
  int rank_;
  int size_;
};

}  // namespace rankmeter::detail
