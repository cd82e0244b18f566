// What the process's environment says about its job.
#pragma once

#include <optional>
#include <string>

namespace rankmeter::detail {

struct Launch {
  std::string launcher;  // "torchrun", "Open MPI", "PMI" or "Slurm"
  int rank = 0;
  int size = 1;
};

/// The innermost launcher that started this process, if any did.
std::optional<Launch> find_launch();

}  // namespace rankmeter::detail
