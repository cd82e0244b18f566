// Stands for the CUDA side in a build without nvcc.
#include <stdexcept>

#include "cuda/open_device.hpp"

namespace rankmeter::detail {
namespace {

constexpr const char* absence =
    "this rankmeter was built without CUDA; build it again with nvcc on the PATH";

}  // namespace

std::unique_ptr<Device> open_cuda_device(std::optional<int> index) {
  if (!index) return nullptr;
  throw UnusableDevice(absence);
}

/// It cannot tell, and any answer leads to the error above.
std::optional<int> locate_cuda_memory(const void* /*address*/) { return 0; }

std::string identify_cuda_device(int /*index*/) { return ""; }

bool is_cuda_capturing(Stream /*stream*/) { return false; }

void ignore_cuda_captures() {}

}  // namespace rankmeter::detail
