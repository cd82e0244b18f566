#include "cuda/nccl/linked.hpp"

// A weak reference needs no NCCL. Unlike `dlsym`, it also finds a static one: the linker exports
// from a program whatever its shared libraries refer to. Only the addresses are taken.
#define RANKMETER_FIND(function)                                              \
  if (name == #function) {                                                    \
    __attribute__((weak)) extern void function##_linked() __asm__(#function); \
    return reinterpret_cast<void*>(&function##_linked);                       \
  }

void* rankmeter::detail::cuda::linked_nccl_function(std::string_view name) {
  RANKMETER_FIND(ncclGetVersion)
  RANKMETER_FIND(ncclGetErrorString)
  RANKMETER_FIND(ncclGetUniqueId)
  RANKMETER_FIND(ncclCommInitRankConfig)
  RANKMETER_FIND(ncclCommGetAsyncError)
  RANKMETER_FIND(ncclCommAbort)
  RANKMETER_FIND(ncclCommCount)
  RANKMETER_FIND(ncclCommUserRank)
  RANKMETER_FIND(ncclCommCuDevice)
  RANKMETER_FIND(ncclGroupStart)
  RANKMETER_FIND(ncclGroupEnd)
  RANKMETER_FIND(ncclAllReduce)
  return nullptr;
}
