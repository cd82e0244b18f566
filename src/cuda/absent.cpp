// Stands for the CUDA side in a build without nvcc.
#include "cuda/backend.hpp"

namespace rankmeter::detail {
namespace {

constexpr const char* absence =
    "this rankmeter was built without CUDA; build it again with nvcc on the PATH";

std::unique_ptr<Device> open_device(std::optional<int> index) {
  if (!index) return nullptr;
  throw UnusableDevice(absence);
}

}  // namespace

DeviceBackend cuda_backend() {
  return {.open = open_device,
          // It cannot tell, and any answer leads to the error above.
          .locate_memory = [](const void* /*address*/) { return 0; },
          .identify = [](int /*index*/) { return ""; }};
}

ReducerChoice connect_nccl(const Reducer::Parts& /*parts*/) { return {.obstacle = absence}; }

}  // namespace rankmeter::detail
