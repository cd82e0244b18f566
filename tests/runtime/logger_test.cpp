// A logger's options, steps and close.
#include <gtest/gtest.h>

#include <cmath>

#include "support/one_process.hpp"

namespace rankmeter::testing {
namespace {

TEST_F(OneProcess, StepsIncreaseAndOnlyAFlushMayRepeatOne) {
  log.step(0);
  log.step(5);
  refused("step 5 does not follow step 5", [&] { log.step(5); });
  refused("step 4 does not follow step 5", [&] { log.flush(4); });
  refused("not between", [&] { log.step(std::int64_t{1} << 53); });
  log.flush(5);
  log.flush(7);
  refused("does not follow step 7", [&] { log.step(6); });
  log.step(7);
  refused("does not follow step 100", [&] { job.open(0, {.resume_step = 100}).step(100); });
}

TEST_F(OneProcess, OptionsThatMakeNoSenseAreRefused) {
  refused("every", [&] { job.open(0, {.every = -1}); });
  refused("timeout", [&] { job.open(0, {.timeout = Seconds(-1)}); });
  refused("timeout", [&] { job.open(0, {.timeout = Seconds(std::nan(""))}); });
  refused("resume_step", [&] { job.open(0, {.resume_step = -1}); });
  refused("null", [&] { job.open(0, {.sinks = {nullptr}}); });
  EXPECT_THROW(job.open(0, {.transport = Transport::nccl}), std::runtime_error);
  job.open(0, {.timeout = Seconds(HUGE_VAL)}).close();
}

TEST_F(OneProcess, CloseFlushesWhatIsLeftAndIsIdempotent) {
  const Meter meter = log.meter("x");
  const Timer spans_the_close = log.timer("t");
  meter.write(0.1);
  meter.write(0.1);
  meter.write(0.1);
  log.step(7);
  log.close();
  log.close();
  ASSERT_EQ(sink->reports.size(), 1U);
  EXPECT_EQ(sink->reports[0].step, 7);
  EXPECT_EQ(sink->reports[0]["x"].value, 0.1);
  EXPECT_EQ(sink->closes, 1);
  EXPECT_GE(sink->syncs, 1);
  refused("closed", [&] { meter.write(1); });
  refused("closed", [&] { log.step(8); });
}

TEST_F(OneProcess, AssigningClosesTheOldLoggerAndItsMetersOutliveIt) {
  const Meter meter = log.meter("x");
  meter.write(1);
  log = job.open();
  EXPECT_EQ(sink->reports.size(), 1U);
  EXPECT_EQ(meter.name(), "x");
  meter.write(1);  // As another thread might while the process exits, so it must not throw.
  EXPECT_EQ(job.warnings_with("still logged is dropped"), 1);
}

TEST_F(OneProcess, WritesOfAStepThatThrowsDoNotReplaceTheLastReport) {
  try {
    Logger doomed = std::move(log);
    doomed.write("x", 1);
    doomed.flush(10);
    doomed.write("x", HUGE_VAL);
    throw std::bad_alloc();
  } catch (const std::bad_alloc&) {
    ASSERT_EQ(sink->reports.size(), 2U);
  }
  EXPECT_EQ(sink->reports[1].step, 11);
  EXPECT_EQ(sink->alerts.at(0).step, 11);
}

TEST_F(OneProcess, ACommunicatorAndAFolderServeOneLoggerAtATime) {
  const auto communicator = job.communicator(0);
  Logger first = detail::Access::open({.dir = "runs/a"}, communicator, job.backends);
  refused("another logger", [&] { detail::Access::open({}, communicator, job.backends); });
  EXPECT_THROW(job.open(0, {.dir = "runs/b/../a/"}), std::runtime_error);
  first.close();
  job.open(0, {.dir = "runs/a"}).close();
}

}  // namespace
}  // namespace rankmeter::testing
