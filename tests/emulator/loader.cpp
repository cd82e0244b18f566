// Stands in for NCCL and the driver where they are loaded at run time. The linker sends the
// program's own calls of dlopen here (--wrap), so that the machine's real libraries are out of
// reach whatever its search path.
#include <dlfcn.h>

#include <string_view>

#include "emulator/nccl/communicator.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
extern "C" void* __real_dlopen(const char* path, int flags);

extern "C" void* __wrap_dlopen(const char* path, int flags) {
  using namespace rankmeter::emulator;
  const std::string_view name = path != nullptr ? path : "";
  const bool nccl = name.find("libnccl.so") != std::string_view::npos;
  const bool driver = name.find("libcuda.so") != std::string_view::npos;
  if (nccl && nccl_fault() == NcclFault::missing) {
    return __real_dlopen("/dev/null/libnccl.so.2", RTLD_NOW);  // Fails, and sets dlerror.
  }
  return __real_dlopen(nccl || driver ? "libcuda_emulator.so" : path, flags);
}
// NOLINTEND(bugprone-reserved-identifier)
