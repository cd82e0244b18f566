// What the process's environment says about its job.
#pragma once

#include <optional>
#include <string>

namespace rankmeter::detail {

struct Launch {
  std::string launcher;  // Such as "torchrun", "Open MPI" or "Slurm".
  int rank = 0;
  int size = 1;
  bool size_is_known = true;  // If not, `size` is the least that it can be.
};

/// The innermost launcher that started this process, if any did.
std::optional<Launch> find_launch();

}  // namespace rankmeter::detail
