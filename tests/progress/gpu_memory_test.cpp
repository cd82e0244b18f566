#include <gmock/gmock.h>

#include <future>

#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

using namespace std::chrono_literals;

TEST(GpuMemoryProbe, ACallbackThatHangsDelaysOneReportAndNoStep) {
  ThreadRanks job(1);
  std::promise<void> released;
  Logger log =
      job.open(0, {.every = 1, .timeout = 1s, .gpu_memory = [gate = released.get_future().share()] {
                     gate.wait();
                     return GpuMemory{.used_bytes = 1};
                   }});
  for (std::int64_t step = 1; step <= 300; ++step) log.step(step);
  EXPECT_FALSE(log.flush(300).result().progress.gpu_memory.used_bytes);
  EXPECT_EQ(job.warnings_with("gpu_memory did not answer within 0.25 s"), 1);
  released.set_value();
  log.close();
}

TEST(GpuMemoryProbe, ACallbackThatStillHangsAtTheCloseIsLeftBehind) {
  ThreadRanks job(1);
  std::promise<void> released;
  Logger log = job.open(0, {.timeout = 1s, .gpu_memory = [gate = released.get_future().share()] {
                              gate.wait();
                              return GpuMemory{};
                            }});
  log.write("x", 1);
  const Flush last = log.flush(1);
  log.close();
  EXPECT_EQ(last.result()["x"].value, 1);
  EXPECT_EQ(log.health().sink_errors, 1);
  EXPECT_EQ(job.warnings_with("gpu_memory is stuck"), 1);
}

TEST(GpuMemoryProbe, ACallbackThatThrowsIsWarnedOfOnceAndAskedAgain) {
  ThreadRanks job(1);
  Logger log = job.open(0, {.gpu_memory = [calls = 0]() mutable {
                          if (++calls < 3) throw std::runtime_error("no figures");
                          return GpuMemory{.used_bytes = calls};
                        }});
  for (const int step : {1, 2})
    EXPECT_FALSE(log.flush(step).result().progress.gpu_memory.used_bytes);
  EXPECT_EQ(log.flush(3).result().progress.gpu_memory.used_bytes, 3);
  EXPECT_EQ(log.health().sink_errors, 2);
  EXPECT_EQ(job.warnings_with("gpu_memory failed: no figures"), 1);
}

}  // namespace
}  // namespace rankmeter::testing
