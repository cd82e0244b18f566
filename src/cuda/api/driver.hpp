// What the runtime cannot do without making a context, or when the driver is too old for it.
#pragma once

#include <cuda.h>

namespace rankmeter::detail::cuda {

/// The driver's functions, loaded at run time so that a program starts where there is none.
struct Driver {
  decltype(&cuInit) init = nullptr;
  decltype(&cuDriverGetVersion) version = nullptr;
  decltype(&cuDeviceGetName) device_name = nullptr;
  decltype(&cuDeviceGetAttribute) device_attribute = nullptr;
  decltype(&cuDeviceGetPCIBusId) device_bus = nullptr;
  decltype(&cuCtxGetCurrent) get_current = nullptr;
  decltype(&cuCtxSetCurrent) set_current = nullptr;
  decltype(&cuCtxGetDevice) current_device = nullptr;
  decltype(&cuDevicePrimaryCtxGetState) primary_state = nullptr;
  decltype(&cuDevicePrimaryCtxRetain) retain_primary = nullptr;
  decltype(&cuPointerGetAttributes) pointer_attributes = nullptr;
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_capture_mode = nullptr;
};

/// Throws `std::runtime_error` if the machine has none.
const Driver& driver();

/// Loads it if need be. Null if the machine has none.
const Driver* installed_driver();

/// Null unless the process has loaded the driver already. Without it there is no GPU memory.
const Driver* loaded_driver();

}  // namespace rankmeter::detail::cuda
