#include "cuda/api/checkup.hpp"

#include "cuda/api/resources.hpp"

namespace rankmeter::detail {

int cuda_runtime_version() { return CUDART_VERSION; }

void with_device_copy(int device, std::span<const double> values,
                      const std::function<void(const View&)>& use) {
  const cuda::Context context(device);
  const cuda::Scope scope(context);
  const auto memory = cuda::allocate_device<double>(values.size());
  cuda::expect(cudaMemcpy(memory.get(), values.data(), values.size_bytes(), cudaMemcpyHostToDevice),
               "copy values to the device");
  use(device_view(memory.get(), values.size(), nullptr));
  cuda::expect(cudaStreamSynchronize(nullptr), "read values on the device");
}

}  // namespace rankmeter::detail
