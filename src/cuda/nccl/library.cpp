#include "cuda/nccl/library.hpp"

#include <fmt/format.h>

#include "cuda/api/checkup.hpp"
#include "cuda/api/dynamic_library.hpp"

namespace rankmeter::detail::cuda {
namespace {

std::string version_text(int code) {
  const int major = code < 10000 ? 1000 : 10000;  // Up to 2.8 the minor version had one digit.
  return fmt::format("{}.{}.{}", code / major, code % major / 100, code % 100);
}

void* load() {
  constexpr const char* name = "libnccl.so.2";
  void* library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) library = dlopen(name, RTLD_NOW);
  if (library == nullptr) {
    throw std::runtime_error(
        fmt::format("NCCL ({}) could not be loaded; add its folder to LD_LIBRARY_PATH", name));
  }
  return library;
}

}  // namespace

NcclLibrary::NcclLibrary() {
  void* library = load();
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

rankmeter::detail::NcclCopy rankmeter::detail::find_nccl() {
  NcclCopy copy;
  try {
    decltype(cuda::NcclLibrary::get_version) get_version = nullptr;
    cuda::bind(cuda::load(), "ncclGetVersion", get_version);
    Dl_info file{};
    if (dladdr(reinterpret_cast<void*>(get_version), &file) != 0) copy.path = file.dli_fname;
    int version = 0;
    get_version(&version);
    copy.version = cuda::version_text(version);
    const cuda::NcclLibrary accepted;
  } catch (const std::runtime_error& error) {
    copy.obstacle = error.what();
  }
  return copy;
}
