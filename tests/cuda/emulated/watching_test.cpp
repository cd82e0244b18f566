// What another thread can learn while the device is held up or has failed.
#include <gmock/gmock.h>

#include <thread>

#include "cuda/recording_fixture.hpp"
#include "emulator/emulator.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Watching : public DeviceRecording {
 protected:
  void expect_busy_after(const std::function<void()>& call) {
    emulator::Gate gate(stream);
    call();
    EXPECT_TRUE(recorder.device_busy());
    gate.open();
    while (recorder.device_busy()) {
    }
  }
};

TEST_F(Watching, TheDeviceIsBusyUntilTheWorkBeforeAStepAWriteOrAFlushHasEnded) {
  expect_busy_after([&] { recorder.end_tick(stream); });
  expect_busy_after([&] { write({{"x", one}}); });
  expect_busy_after([&] { recorder.end_tick(std::nullopt); });
  expect_busy_after([&] { device.opened().accumulator->flush({0, 1, stream}); });
  const Graph graph(stream, [&] { write({{"x", one}}); });
  expect_busy_after([&] { recorder.end_tick(stream); });
}

TEST_F(Watching, SightingsNeedNoCallToCudaAndOutlastAFailure) {
  write({{"x", nan}});
  must(cudaStreamSynchronize(stream));
  histograms.add("h", nan, 1, true);
  emulator::set_device_error(cudaErrorIllegalAddress);
  write({{"x", one}});
  EXPECT_TRUE(device.failed());
  EXPECT_FALSE(recorder.device_busy());
  EXPECT_THAT(histograms.take_sightings(), IsEmpty());

  const std::int64_t calls = emulator::thread_calls();
  EXPECT_TRUE(recorder.has_sightings());
  EXPECT_THAT(names_of(recorder.take_sightings()), ElementsAre("x"));
  EXPECT_EQ(emulator::thread_calls(), calls);
  emulator::set_device_error(cudaSuccess);
}

TEST_F(Watching, ALaunchThatWaitsForAFullQueueHoldsUpNoWatcher) {
  write({{"x", nan}});
  must(cudaStreamSynchronize(stream));
  emulator::Gate gate(stream);
  histograms.add("h", nan, 1, true);
  emulator::set_queue_depth(1);
  const std::int64_t waits = emulator::counters().full_queues;
  std::thread writer([&] { write({{"x", one}}); });
  while (emulator::counters().full_queues == waits) std::this_thread::yield();

  EXPECT_THAT(names_of(recorder.take_sightings()), ElementsAre("x"));
  EXPECT_THAT(histograms.take_sightings(), IsEmpty());
  EXPECT_TRUE(recorder.device_busy());
  gate.open();
  writer.join();
  emulator::set_queue_depth(0);
  must(cudaStreamSynchronize(stream));
  EXPECT_THAT(names_of(histograms.take_sightings()), ElementsAre("h"));
}

}  // namespace
}  // namespace rankmeter::testing
