// A process that has not touched CUDA. It is one test, since that cannot be undone.
#include <cuda.h>
#include <gmock/gmock.h>

#include "cuda/gpu.hpp"
#include "emulator/emulator.hpp"
#include "runtime/access.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::HasSubstr;

bool opens_a_device(std::optional<int> device = {}) {
  const Logger log({.device = device, .console = false});
  return detail::Access::device(log).has_value();
}

TEST(Start, NoContextIsMadeUnasked) {
  CUcontext context = nullptr;
  EXPECT_FALSE(opens_a_device());
  EXPECT_EQ(cuCtxGetCurrent(&context), CUDA_ERROR_NOT_INITIALIZED);

  emulator::set_device_count(0);
  EXPECT_THAT(message_of<std::runtime_error>([] { opens_a_device(0); }), HasSubstr("find a GPU"));
  emulator::set_device_count(4);
  EXPECT_THAT(message_of<std::runtime_error>([] { opens_a_device(4); }), HasSubstr("sees 4"));
  EXPECT_FALSE(opens_a_device());  // The driver is initialised by now, but there is no context.

  {
    Logger log({.device = 2, .console = false});
    log.timer("time", nullptr).stop();
    log.close();
  }
  EXPECT_TRUE(emulator::has_context(2));
  EXPECT_FALSE(emulator::has_context(0));
  EXPECT_EQ(cuCtxGetCurrent(&context), CUDA_SUCCESS);
  EXPECT_EQ(context, nullptr);

  must(cudaSetDevice(1));
  {
    const Tensor<float> five{5};
    Logger log({.console = false});
    log.write("x", five.all(nullptr));
    EXPECT_EQ(log.flush(1).result()["x"].value, 5);
  }
  EXPECT_FALSE(opens_a_device(no_device));
  EXPECT_FALSE(emulator::has_context(0));  // Nor did the background thread make one.
}

}  // namespace
}  // namespace rankmeter::testing
