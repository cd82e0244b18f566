#include "cuda/nccl/library.hpp"

#include <fmt/format.h>

#include "cuda/api/checkup.hpp"
#include "cuda/api/dynamic_library.hpp"
#include "cuda/nccl/linked.hpp"

namespace rankmeter::detail::cuda {
namespace {

std::string version_text(int code) {
  const int major = code < 10000 ? 1000 : 10000;  // Up to 2.8 the minor version had one digit.
  return fmt::format("{}.{}.{}", code / major, code % major / 100, code % 100);
}

constexpr const char* name = "libnccl.so.2";

void* load() {
  void* library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) library = dlopen(name, RTLD_NOW);
  if (library == nullptr) {
    throw std::runtime_error(
        fmt::format("NCCL ({}) could not be loaded; add its folder to LD_LIBRARY_PATH", name));
  }
  return library;
}

/// Null for the copy that the trainer links.
void* find_trainers() {
  if (linked_nccl_function("ncclCommCount") != nullptr) return nullptr;
  if (void* library = dlopen(name, RTLD_NOW | RTLD_NOLOAD)) return library;
  throw std::runtime_error(
      fmt::format("this process has not loaded {}, and shows no other NCCL. If it has a static one "
                  "whose symbols are hidden, export them, or link rankmeter statically beside it",
                  name));
}

}  // namespace

NcclLibrary::NcclLibrary(Use use) {
  void* library = use == Use::alone ? find_trainers() : load();
  const auto find = [library]<typename Function>(const char* symbol, Function*& function) {
    if (library != nullptr) return bind(library, symbol, function);
    function = reinterpret_cast<Function*>(linked_nccl_function(symbol));
    if (function == nullptr) throw std::runtime_error(fmt::format("{} was not found", symbol));
  };
  const int oldest = use == Use::alone ? oldest_blocking_version : oldest_version;
  int version = 0;
  find("ncclGetVersion", get_version);
  if (get_version(&version) != Result::success || version < oldest) {
    throw std::runtime_error(fmt::format("NCCL is version {}, and {} or later is needed",
                                         version_text(version), version_text(oldest)));
  }
  config.blocking = version < oldest_version ? 1 : 0;
  find("ncclGetErrorString", error_string);
  find("ncclGetUniqueId", get_unique_id);
  find("ncclCommInitRankConfig", init_rank);
  find("ncclCommGetAsyncError", async_error);
  find("ncclCommAbort", abort);
  find("ncclCommCount", count);
  find("ncclCommUserRank", user_rank);
  find("ncclCommCuDevice", device);
  find("ncclGroupStart", group_start);
  find("ncclGroupEnd", group_end);
  find("ncclAllReduce", all_reduce);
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
