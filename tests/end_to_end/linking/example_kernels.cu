// Lets the program that nvcc makes of examples/cuda/train.cu run on the emulator, which cannot run
// a GPU's code. Preloaded, this takes each launch, and runs the same kernel compiled as C++.
#include <dlfcn.h>

#include <map>

#define main unused_main
#include "examples/cuda/train.cu"  // NOLINT(bugprone-suspicious-include)
#undef main

namespace {

/// By the address under which the program knows each.
std::map<const void*, void (*)(Step)>& kernels() {
  static std::map<const void*, void (*)(Step)> all;
  return all;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): nvcc calls it for each kernel, before main.
extern "C" void __cudaRegisterFunction(void** /*module*/, const char* address, char* /*code*/,
                                       const char* name, ...) {
  kernels()[address] = reinterpret_cast<void (*)(Step)>(dlsym(RTLD_DEFAULT, name));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* address,
                                void** arguments) {
  return cudaLaunchKernelEx(config, kernels().at(address), *static_cast<Step*>(arguments[0]));
}
