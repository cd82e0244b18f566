// Devices and their contexts, through the runtime and through the driver.
#include <cuda.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "emulator/api.hpp"

namespace rankmeter::emulator {
namespace {

// Cost follows the threads launched, and kernels size their grids by these.
constexpr int multiprocessors = 2;
constexpr int blocks_per_multiprocessor = 2;

int initial_device_count() {
  const char* text = std::getenv("RANKMETER_EMULATOR_DEVICES");
  return text != nullptr ? std::clamp(std::atoi(text), 0, max_devices) : 4;
}

int device_count = initial_device_count();
int compute_capability = 80;
cudaError_t device_error = cudaSuccess;
bool driver_initialised = false;
std::array<bool, max_devices> contexts{};
thread_local int selected = 0;
thread_local bool context_is_current = false;

void require_device(int device) {
  require(device >= 0 && device < device_count, cudaErrorInvalidDevice);
}

int attribute_of(int device, cudaDeviceAttr attribute) {
  require_device(device);
  switch (attribute) {
    case cudaDevAttrMultiProcessorCount:
      return multiprocessors;
    case cudaDevAttrComputeCapabilityMajor:
      return compute_capability / 10;
    case cudaDevAttrComputeCapabilityMinor:
      return compute_capability % 10;
    case cudaDevAttrMemoryPoolsSupported:
      return 1;
    default:
      return 0;  // The card has no other feature.
  }
}

void print_bus(char* text, int length, int device) {
  require_device(device);
  std::snprintf(text, static_cast<std::size_t>(length), "0000:%02x:00.0", device);
}

}  // namespace

int current_device() { return selected; }

void make_context() { contexts.at(selected) = context_is_current = true; }

bool driver_is_initialised() { return driver_initialised; }

void require_healthy_driver() {
  require(device_count > 0, cudaErrorInsufficientDriver);
  driver_initialised = true;
  require(device_error == cudaSuccess, device_error);
}

void set_device_count(int count) {
  if (count < 0 || count > max_devices) fail("there can be 0 to 8 devices");
  const std::lock_guard lock(big_lock());
  device_count = count;
}

bool has_context(int device) {
  const std::lock_guard lock(big_lock());
  return contexts.at(device);
}

void set_compute_capability(int capability) {
  const std::lock_guard lock(big_lock());
  compute_capability = capability;
}

void set_device_error(cudaError_t error) {
  const std::lock_guard lock(big_lock());
  device_error = error;
}

}  // namespace rankmeter::emulator

using namespace rankmeter::emulator;

cudaError_t cudaGetDeviceCount(int* count) {
  return call_without_context([&] { *count = device_count; });
}

cudaError_t cudaGetDevice(int* device) {
  return call_without_context([&] { *device = selected; });
}

cudaError_t cudaSetDevice(int device) {
  return call_without_context([&] {
    require_device(device);
    selected = device;
    make_context();
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  return call_without_context([&] { print_bus(text, length, device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return call_without_context([&] { *value = attribute_of(device, attribute); });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) {
  return call_without_context([&] { *can = 0; });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int,
                                                                   size_t, unsigned) {
  return call([&] { *blocks = blocks_per_multiprocessor; });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int, size_t) {
  return call([&] { *blocks = blocks_per_multiprocessor; });
}

CUresult cuInit(unsigned /*flags*/) {
  const std::lock_guard lock(big_lock());
  driver_initialised = driver_initialised || device_count > 0;
  return device_count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call([&] { *count = device_count; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return driver_call([&] {
    require_device(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* text, int length, CUdevice device) {
  return driver_call([&] {
    require_device(device);
    std::snprintf(text, static_cast<std::size_t>(length), "Emulated GPU");
  });
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  return driver_call([&] { print_bus(text, length, device); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return driver_call([&] {
    *value = attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
                 ? 1
                 : attribute_of(device, static_cast<cudaDeviceAttr>(attribute));
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return driver_call([&] {
    *flags = 0;
    *active = contexts.at(device) ? 1 : 0;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return driver_call([&] {
    contexts.at(device) = true;
    *context = reinterpret_cast<CUcontext>(&contexts.at(device));
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return driver_call([&] {
    context_is_current = context != nullptr;
    selected = context_is_current
                   ? static_cast<int>(reinterpret_cast<bool*>(context) - contexts.data())
                   : 0;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return driver_call([&] {
    *context = context_is_current ? reinterpret_cast<CUcontext>(&contexts.at(selected)) : nullptr;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return driver_call([&] {
    require(context_is_current, cudaErrorDeviceUninitialized);
    *device = selected;
  });
}
