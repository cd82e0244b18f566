// The host's side of a kernel launch.
#include <set>

#include "emulator/api.hpp"
#include "emulator/grid.hpp"
#include "emulator/memory.hpp"
#include "emulator/streams.hpp"

namespace rankmeter::emulator {
namespace {

constexpr unsigned max_block_threads = 1024;
constexpr std::size_t max_argument_bytes = 32764;

cudaError_t launch_error = cudaSuccess;

void load(const void* kernel) {
  using Loaded = std::set<std::pair<int, const void*>>;
  if (immortal<Loaded>().emplace(current_device(), kernel).second) count(&Counters::kernel_loads);
}

bool fits(dim3 size, dim3 limit) {
  return size.x > 0 && size.y > 0 && size.z > 0 && size.x <= limit.x && size.y <= limit.y &&
         size.z <= limit.z;
}

}  // namespace

void set_launch_error(cudaError_t error) {
  const std::lock_guard lock(big_lock());
  launch_error = error;
}

cudaError_t launch(const cudaLaunchConfig_t& config, BoundKernel kernel) {
  return call([&] {
    if (config.dynamicSmemBytes != 0 || config.numAttrs != 0) {
      fail("dynamic shared memory and launch attributes are not emulated");
    }
    require(launch_error == cudaSuccess, launch_error);
    const dim3 threads = config.blockDim;
    require(fits(config.gridDim, {0x7fffffff, 65535, 65535}) && fits(threads, {1024, 1024, 64}) &&
                threads.x * threads.y * threads.z <= max_block_threads,
            cudaErrorInvalidConfiguration);
    require(kernel.argument_bytes <= max_argument_bytes + sizeof kernel.identity);
    Stream& stream = find_stream(config.stream);
    require(stream.device == current_device(), cudaErrorInvalidResourceHandle);
    load(kernel.identity);
    count(&Counters::launches);
    enqueue(stream, [grid = Grid{std::move(kernel), config.gridDim, threads, stream.device}] {
      expose_device_memory();
      run_grid(grid);
      return true;
    });
  });
}

}  // namespace rankmeter::emulator

using namespace rankmeter::emulator;

// What `<<<…>>>` begins with in code from nvcc, such as torch's. Any result but 0 skips the launch.
// NOLINTNEXTLINE(bugprone-reserved-identifier): CUDA's name
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t) {
  return call([] { require(false, cudaErrorNotSupported); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return call([&] {
    load(kernel);
    *attributes = {};
    attributes->maxThreadsPerBlock = max_block_threads;
  });
}
