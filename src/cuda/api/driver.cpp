#include "cuda/api/driver.hpp"

#include <atomic>

#include "cuda/api/dynamic_library.hpp"

namespace rankmeter::detail::cuda {
namespace {

constexpr const char* driver_name = "libcuda.so.1";

Driver load() {
  void* library = dlopen(driver_name, RTLD_NOW);
  if (library == nullptr) throw std::runtime_error("the CUDA driver was not found");
  Driver calls;
  bind(library, "cuInit", calls.init);
  bind(library, "cuDriverGetVersion", calls.version);
  bind(library, "cuDeviceGetName", calls.device_name);
  bind(library, "cuDeviceGetAttribute", calls.device_attribute);
  bind(library, "cuDeviceGetPCIBusId", calls.device_bus);
  bind(library, "cuCtxGetCurrent", calls.get_current);
  bind(library, "cuCtxSetCurrent", calls.set_current);
  bind(library, "cuCtxGetDevice", calls.current_device);
  bind(library, "cuDevicePrimaryCtxGetState", calls.primary_state);
  bind(library, "cuDevicePrimaryCtxRetain", calls.retain_primary);
  bind(library, "cuPointerGetAttributes", calls.pointer_attributes);
  bind(library, "cuThreadExchangeStreamCaptureMode", calls.exchange_capture_mode);
  return calls;
}

}  // namespace

const Driver& driver() {
  static const Driver calls = load();
  return calls;
}

const Driver* installed_driver() {
  return dlopen(driver_name, RTLD_NOW) != nullptr ? &driver() : nullptr;
}

const Driver* loaded_driver() {
  static std::atomic<bool> seen = false;  // Each write of a raw view asks, and dlopen takes a lock.
  if (!seen && dlopen(driver_name, RTLD_NOW | RTLD_NOLOAD) != nullptr) seen = true;
  return seen ? &driver() : nullptr;
}

}  // namespace rankmeter::detail::cuda
