// For real hardware alone: the emulator would take minutes.
#include <gtest/gtest.h>

#include "cuda/gpu.hpp"
#include "support/job.hpp"

namespace rankmeter::testing {
namespace {

TEST(Huge, TensorsPastTwoBillionElementsAreReadToTheEnd) {
  constexpr std::int64_t size = (1LL << 31) + 1001;
  const auto memory = detail::cuda::allocate_device<std::uint8_t>(size);
  must(cudaMemsetAsync(memory.get(), 1, size - 1, nullptr));
  must(cudaMemsetAsync(memory.get() + size - 1, 9, 1, nullptr));
  Logger log = open_job();
  log.meter("bytes", {.kind = Kind::sum}).write(device_view(memory.get(), size, nullptr));

  const Reading bytes = log.flush(1).result()["bytes"];
  EXPECT_EQ(bytes.count, size * log.world_size());
  EXPECT_EQ(bytes.value, static_cast<double>((size + 8) * log.world_size()));
  EXPECT_EQ(bytes.max, 9);
  log.close();
}

}  // namespace
}  // namespace rankmeter::testing
