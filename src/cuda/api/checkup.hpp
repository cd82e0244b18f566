// What `rankmeter doctor` asks of the CUDA side. No CUDA header lies behind this one.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "rankmeter/view.hpp"

namespace rankmeter::detail {

/// That of the runtime in this build, such as 12080 for CUDA 12.8. 0 if it has none.
int cuda_runtime_version();

/// The path and the version are empty if they are not known.
struct NcclCopy {
  std::string path{};
  std::string version{};
  std::string obstacle{};  ///< Why a logger would refuse it, if it would.
};

/// Loads the NCCL that a logger would load now.
NcclCopy find_nccl();

/// Lends `use` a copy of the values in that device's memory, on the default stream, and then waits
/// for that stream. Throws `std::runtime_error` if the device fails.
void with_device_copy(int device, std::span<const double> values,
                      const std::function<void(const View&)>& use);

}  // namespace rankmeter::detail
