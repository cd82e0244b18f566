// What the driver and the runtime say of themselves, and how their functions are found by name.
#include <dlfcn.h>

#include <atomic>

#include "emulator/api.hpp"

namespace rankmeter::emulator {
namespace {

constexpr int newest_version = 99000;

std::atomic<int> driver_version = newest_version;

/// torch looks up every function that it may ever need, and insists on an answer.
CUresult not_emulated() { return CUDA_ERROR_NOT_SUPPORTED; }

}  // namespace

void set_driver_version(int version) { driver_version = version; }

}  // namespace rankmeter::emulator

using namespace rankmeter::emulator;

CUresult cuDriverGetVersion(int* version) {
  *version = driver_version;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = cudaGetErrorString(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}

// This runtime works with whatever `set_driver_version` has made of the driver.
cudaError_t cudaDriverGetVersion(int* version) {
  *version = newest_version;
  return cudaSuccess;
}

extern "C" cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                                        unsigned /*version*/,
                                                        unsigned long long /*flags*/,
                                                        cudaDriverEntryPointQueryResult* status) {
  *function = dlsym(dlopen("libcuda_emulator.so", RTLD_NOW | RTLD_NOLOAD), name);
  if (*function == nullptr) *function = reinterpret_cast<void*>(not_emulated);
  if (status != nullptr) *status = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}
