// Launchers nest, and a process inherits the variables of all of them. The innermost is the one
// whose variables the fewest of its ancestors were started with.
#include "comm/launcher.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

namespace rankmeter::detail {
namespace {

struct Variables {
  const char* launcher;
  const char* rank;
  const char* size;
  bool size_is_known = true;  // If not, `size` counts this host's ranks, and may be absent.
};

// Where the ancestors do not decide, the first wins. SLURM_NTASKS is of no use: a batch script
// carries it while it runs one process.
constexpr std::array known = {
    Variables{"torchrun", "RANK", "WORLD_SIZE"},
    Variables{"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    Variables{"MVAPICH", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    Variables{"PMI", "PMI_RANK", "PMI_SIZE"},
    Variables{"jsrun", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
    Variables{"Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    Variables{"Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    Variables{"PALS", "PALS_RANKID", "PALS_LOCAL_SIZE", false},
    Variables{"Hydra", "PMI_ID", "MPI_LOCALNRANKS", false},
    Variables{"PMIx", "PMIX_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", false},
};

/// Entries such as `RANK=0`.
using Environment = std::set<std::string>;

std::optional<int> number_in(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return std::nullopt;
  const std::string_view text = value;
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::optional<Launch> read(const Variables& variables) {
  const auto rank = number_in(variables.rank);
  const auto size = number_in(variables.size);
  if (!rank || *rank == std::numeric_limits<int>::max()) return std::nullopt;
  if (!variables.size_is_known) {
    return Launch{variables.launcher, *rank, std::max(*rank + 1, size.value_or(1)), false};
  }
  if (!size) return std::nullopt;
  return Launch{variables.launcher, *rank, *size};
}

/// Empty at the top.
std::string parent_of(const std::string& process) {
  std::ifstream status("/proc/" + process + "/status");
  constexpr std::string_view label = "PPid:\t";
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(label)) return line.substr(label.size());
  }
  return {};
}

/// What this process and its ancestors were started with, as far as that can be read.
std::vector<Environment> lineage() {
  std::vector<Environment> all;
  for (std::string process = "self"; !process.empty(); process = parent_of(process)) {
    std::ifstream file("/proc/" + process + "/environ");
    if (!file) break;
    Environment& environment = all.emplace_back();
    for (std::string entry; std::getline(file, entry, '\0');) environment.insert(entry);
  }
  return all;
}

/// For how many generations the variables have had their present values.
std::ptrdiff_t age(const Variables& variables, const std::vector<Environment>& ancestors) {
  const auto had_them = [&](const Environment& environment) {
    return std::ranges::all_of(std::array{variables.rank, variables.size}, [&](const char* name) {
      const char* value = std::getenv(name);
      return value == nullptr || environment.contains(std::string(name) + "=" + value);
    });
  };
  return std::ranges::find_if_not(ancestors, had_them) - ancestors.begin();
}

}  // namespace

std::optional<Launch> find_launch() {
  std::vector<std::pair<Variables, Launch>> found;
  for (const Variables& variables : known) {
    if (const auto launch = read(variables)) found.emplace_back(variables, *launch);
  }
  if (found.empty()) return std::nullopt;
  if (found.size() == 1) return found[0].second;

  const std::vector<Environment> ancestors = lineage();
  const auto distance = [&](const std::pair<Variables, Launch>& one) {
    // Images set RANK=0 WORLD_SIZE=1 as a default, and launchers forward that beside their own.
    const bool is_default = one.second.launcher == "torchrun" && one.second.size == 1 &&
                            std::getenv("TORCHELASTIC_RUN_ID") == nullptr;
    const std::ptrdiff_t generations = age(one.first, ancestors);
    // An MPI that does not understand the launcher starts alone, and sets PMIX_RANK=0 itself.
    const bool is_own = one.second.launcher == "PMIx" && generations == 0;
    return std::tuple(is_own, generations, is_default);
  };
  return std::ranges::min(found, {}, distance).second;
}

int global_rank_of(const Communicator* communicator) {
  if (communicator == nullptr) return 0;
  if (const auto own = communicator->global_rank()) return *own;
  const std::optional<Launch> launch = find_launch();
  return launch && launch->size > communicator->size() ? launch->rank : communicator->rank();
}

}  // namespace rankmeter::detail
