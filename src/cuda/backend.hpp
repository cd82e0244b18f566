// All that the runtime takes from the CUDA side. No CUDA header lies behind this one.
#pragma once

#include "meters/device.hpp"
#include "window/reducer.hpp"

namespace rankmeter::detail {

/// It never creates a context, unless it is asked to open a device by its index.
DeviceBackend cuda_backend();

/// Collective; waits, the peers' timeout at most. Sets NCCL up on the open device, and checks it on
/// known values. Every rank gets a reducer, or every rank the same obstacle.
ReducerChoice connect_nccl(const Reducer::Parts& parts);

}  // namespace rankmeter::detail
