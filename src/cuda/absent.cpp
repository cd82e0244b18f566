// Stands for the CUDA side in a build without nvcc.
#include "cuda/api/checkup.hpp"
#include "cuda/backend.hpp"
#include "rankmeter/nccl.hpp"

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

int cuda_runtime_version() { return 0; }

NcclCopy find_nccl() { return {.obstacle = absence}; }

void with_device_copy(int /*device*/, std::span<const double> /*values*/,
                      const std::function<void(const View&)>& /*use*/) {
  throw UnusableDevice(absence);
}

}  // namespace rankmeter::detail

std::shared_ptr<rankmeter::Communicator> rankmeter::nccl(ncclComm* /*comm*/, Seconds /*timeout*/) {
  throw std::runtime_error(detail::absence);
}
