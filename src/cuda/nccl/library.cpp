#include "cuda/nccl/library.hpp"

#include <fmt/format.h>

#include "cuda/api/dynamic_library.hpp"

namespace rankmeter::detail::cuda {
namespace {

std::string version_text(int code) {
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

}  // namespace

NcclLibrary::NcclLibrary() {
  constexpr const char* name = "libnccl.so.2";
  void* library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) library = dlopen(name, RTLD_NOW);
  if (library == nullptr) {
    throw std::runtime_error(
        fmt::format("NCCL ({}) could not be loaded; add its folder to LD_LIBRARY_PATH", name));
  }
  int version = 0;
  bind(library, "ncclGetVersion", get_version);
  if (get_version(&version) != Result::success || version < oldest_version) {
    throw std::runtime_error(fmt::format("NCCL is version {}, and {} or later is needed",
                                         version_text(version), version_text(oldest_version)));
  }
  bind(library, "ncclGetErrorString", error_string);
  bind(library, "ncclGetUniqueId", get_unique_id);
  bind(library, "ncclCommInitRankConfig", init_rank);
  bind(library, "ncclCommGetAsyncError", async_error);
  bind(library, "ncclCommAbort", abort);
  bind(library, "ncclGroupStart", group_start);
  bind(library, "ncclGroupEnd", group_end);
  bind(library, "ncclAllReduce", all_reduce);
}

}  // namespace rankmeter::detail::cuda
