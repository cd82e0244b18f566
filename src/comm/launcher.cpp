#include "comm/launcher.hpp"

#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

namespace rankmeter::detail {
namespace {

std::optional<int> number_in(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return std::nullopt;
  const std::string_view text = value;
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

}  // namespace

std::optional<Launch> find_launch() {
  struct Variables {
    const char* launcher;
    const char* rank;
    const char* size;
  };
  // Launchers nest, so the innermost comes first. SLURM_NTASKS is of no use: a batch script
  // carries it while it runs one process.
  constexpr std::array known = {
      Variables{"torchrun", "RANK", "WORLD_SIZE"},
      Variables{"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      Variables{"PMI", "PMI_RANK", "PMI_SIZE"},
      Variables{"Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
  };
  for (const Variables& variables : known) {
    const auto rank = number_in(variables.rank);
    const auto size = number_in(variables.size);
    if (rank && size) return Launch{variables.launcher, *rank, *size};
  }
  return std::nullopt;
}

}  // namespace rankmeter::detail
