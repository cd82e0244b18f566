// What the process's environment says about its job.
#pragma once

#include <optional>
#include <string>

#include "comm/communicator.hpp"

namespace rankmeter::detail {

struct Launch {
  std::string launcher;  // Such as "torchrun", "Open MPI" or "Slurm".
  int rank = 0;
  int size = 1;
  bool size_is_known = true;  // If not, `size` is the least that it can be.
};

/// The innermost launcher that started this process, if any did.
///
/// Where the launcher gives no size, rank 0 may think itself alone while the others throw.
std::optional<Launch> find_launch();

/// This process's rank in the whole job: as its transport knows it, or else as the launcher does if
/// that has started more ranks than the communicator spans. Null is a job of one process.
int global_rank_of(const Communicator* communicator);

}  // namespace rankmeter::detail
