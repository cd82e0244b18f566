// Writes as real trainers make them: on any stream, from any thread, in any number.
#include <atomic>
#include <string>
#include <thread>

#include "cuda/job_fixture.hpp"
#include "cuda/lanes.hpp"
#include "kernels/cuda/buffer.hpp"

namespace rankmeter::testing {
namespace {

using Streams = DeviceJob;

TEST_F(Streams, WritesAndAFlushReturnWhileTheStreamIsBusy) {
  const Meter meter = log.meter("x");
  settle();
  std::atomic<bool> released = false;
  const auto stay_busy = [](void* flag) { static_cast<std::atomic<bool>*>(flag)->wait(false); };
  must(cudaLaunchHostFunc(stream, stay_busy, &released));

  for (int i = 0; i < 100; ++i) meter.write(number(i % 2, stream));
  log.histogram("h", number(1, stream), 1);
  const Flush flush = log.flush(1);
  EXPECT_FALSE(flush.done());

  released = true;
  released.notify_all();
  EXPECT_EQ(flush.result()["x"].value, 0.5);
  EXPECT_EQ(flush.result()["x"].count, 100 * ranks);
}

TEST_F(Streams, AFlushFollowsWritesOnEveryStreamAndPrecedesLaterOnes) {
  const Meter meter = log.meter("x", {.kind = Kind::sum});
  settle();
  const std::array<Stream, 4> streams{stream, nullptr, cudaStreamLegacy, cudaStreamPerThread};
  std::vector<Flush> flushes;
  for (int step = 1; step <= 3; ++step) {
    for (Stream each : streams) meter.write(number(step, each));
    flushes.push_back(log.flush(step, std::array{other, cudaStreamPerThread, stream}[step - 1]));
  }
  for (int step = 1; step <= 3; ++step) {
    EXPECT_EQ(flushes[step - 1].result()["x"].value, 4 * step * ranks);
  }
}

TEST_F(Streams, StreamsMayOutnumberTheLanesAndBeDestroyedBeforeTheFlush) {
  const Tensor<float> large(std::vector<float>(1100, 2));
  const Meter meter = log.meter("x");
  constexpr int count = detail::cuda::Lanes::count + 3;
  for (int i = 0; i < count; ++i) meter.write(large.all(make_stream().get()));
  const Reading reading = log.flush(1, stream).result()["x"];
  EXPECT_EQ(reading.count, 1100 * count * ranks);
  EXPECT_EQ(reading.value, 2);
}

TEST_F(Streams, ALoggerClosesAfterItsStreamWasDestroyed) {
  log.write("x", number(7, make_stream().get()));
  log.close();
  if (!log.is_primary()) return;
  ASSERT_EQ(sink->reports.size(), 1);
  EXPECT_EQ(sink->reports[0]["x"].value, 7);
}

TEST_F(Streams, OtherThreadsWriteWhileWindowsEnd) {
  const Meter meter = log.meter("x", {.kind = Kind::sum});
  const auto hook = [&](Stream on, int device) {
    must(cudaSetDevice(device));
    for (int i = 0; i < 20; ++i) meter.write(number(3, on));
  };
  int device = 0;
  must(cudaGetDevice(&device));
  std::vector<Flush> flushes;
  {
    const std::jthread first(hook, other, device);
    const std::jthread second(hook, cudaStreamPerThread, device);
    for (int step = 1; step <= 3; ++step) flushes.push_back(log.flush(step, stream));
  }
  flushes.push_back(log.flush(4, stream));
  double total = 0;
  for (const Flush& flush : flushes) {
    const Report report = flush.result();
    if (report.contains("x")) total += report["x"].value;
  }
  EXPECT_EQ(total, 2 * 20 * 3 * ranks);
}

TEST_F(Streams, OneMeterTakesHostAndDeviceValuesInOneWindow) {
  const Meter mean = log.meter("mean");
  const Meter host_last = log.meter("host last", {.kind = Kind::last});
  const Meter device_last = log.meter("device last", {.kind = Kind::last});
  for (const int step : {1, 2}) {  // New names go over the host, and settled ones through NCCL.
    mean.write(2, 3);
    mean.write(number(6, stream));
    host_last.write(number(1, stream));
    host_last.write(2);
    device_last.write(3);
    device_last.write(number(4, other));
    device_last.write(number(5, stream));
    const Report report = log.flush(step, other).result();
    EXPECT_EQ(report["mean"].value, 3);
    EXPECT_EQ(report["host last"].value, 2);
    EXPECT_EQ(report["device last"].value, 5);
    settle(step);
  }
}

TEST_F(Streams, TheSourceMayBeOverwrittenOrFreedRightAfterTheCall) {
  const Tensor<float> large(std::vector<float>(1100, 4));
  const Tensor<float> weight{3};
  log.write("large", large.all(stream));
  log.histogram("histogram", large.all(stream), 1);
  log.scalar("scalar", large.at(0, stream), 1);
  large.zero(stream);
  log.meter("weighted", {.kind = Kind::sum}).write(number(2, stream), weight.all(other));
  weight.zero(other);
  must(cudaStreamSynchronize(other));

  void* temporary = nullptr;
  must(cudaMallocAsync(&temporary, 1, stream));
  must(cudaMemsetAsync(temporary, 5, 1, stream));
  log.write("freed", device_view(temporary, DType::uint8, 1, stream));
  must(cudaFreeAsync(temporary, stream));

  const Report report = log.flush(1).result();
  EXPECT_EQ(report["large"].value, 4);
  EXPECT_EQ(report["weighted"].value, 6 * ranks);
  EXPECT_EQ(report["freed"].value, 5);
  log.close();
  if (!log.is_primary()) return;
  EXPECT_EQ(sink->histograms.at(0).sum, 4400 * ranks);
  EXPECT_EQ(sink->scalars.at(0).value, 4);
}

TEST_F(Streams, AWeightOnTheDeviceIsReadAfterItsStreamHasProducedIt) {
  const Tensor<std::int64_t> tokens{0, 3};
  tokens.assign(0, 1, other);
  const std::vector<float> on_host{1, 3};
  log.write({{"device", number(8, stream)},
             {"tensor", device_view(numbers.data(), 3, stream)},
             {"number", 4},
             {"host tensor", host_view(on_host)}},
            tokens.at(0, other));
  for (const char* name : {"device", "tensor", "number", "host tensor"}) log.write(name, 0);

  const Report report = log.flush(1).result();
  EXPECT_EQ(report["device"].value, 6);
  EXPECT_DOUBLE_EQ(report["tensor"].value, 0.9);
  EXPECT_EQ(report["number"].value, 3);
  EXPECT_DOUBLE_EQ(report["host tensor"].value, 12.0 / 7);
}

TEST_F(Streams, AZeroWeightOnTheDeviceIsIgnoredAndABadOneIsAlerted) {
  const Tensor<float> negative{-1};
  log.write("padding", number(nan_index, stream), number(0, stream));
  log.write("nan weight", number(1, stream), number(nan_index, stream));
  log.write("negative weight", 1, negative.all(stream));
  const Report report = log.flush(1).result();
  EXPECT_FALSE(report.contains("padding"));
  EXPECT_EQ(report["nan weight"].nan_count, ranks);
  EXPECT_EQ(report["negative weight"].count, 0);
  EXPECT_EQ(report.alerts.size(), 2);
}

TEST_F(Streams, AResetForgetsEarlierWritesOnEveryStreamAndNoLaterOne) {
  const Meter meter = log.meter("x");
  meter.write(number(9, other));
  meter.write(number(nan_index, stream));
  meter.reset();
  meter.write(number(2, other));
  const Reading reading = log.flush(1).result()["x"];
  EXPECT_EQ(reading.max, 2);
  EXPECT_EQ(reading.count, ranks);
  EXPECT_EQ(reading.nan_count, ranks);
}

TEST_F(Streams, NothingIsDroppedWhenMetersAndWritesOutgrowTheirFirstRoom) {
  constexpr int meters = 4 * detail::cuda::first_chunk_rows;
  const Meter early = log.meter("early");
  early.write(number(7, stream));  // It is in the buffer while the state grows.
  std::vector<std::string> names(meters);
  std::vector<NamedValue> values;
  for (int i = 0; i < meters; ++i) {
    names[i] = std::to_string(i);
    values.push_back({names[i], number(i % 10, stream)});
  }
  for (const int step : {1, 2}) {
    for (int round = 0; round < 2; ++round) log.write(values);
    const Report report = log.flush(step).result();
    EXPECT_EQ(report.contains("early"), step == 1);
    int right = 0;
    for (int i = 0; i < meters; ++i) {
      right += report[names[i]].value == i % 10 && report[names[i]].count == 2 * ranks ? 1 : 0;
    }
    EXPECT_EQ(right, meters);
    if (step == 1) settle(step);
  }
}

TEST_F(Streams, ATimerCountsInTheFirstWindowAfterItsWorkHasEnded) {
  std::atomic<bool> released = false;
  {
    const Timer timer = log.timer("forward", other);
    const auto work = [](void* flag) {
      static_cast<std::atomic<bool>*>(flag)->wait(false);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    };
    must(cudaLaunchHostFunc(other, work, &released));
  }
  const Flush early = log.flush(1, stream);
  released = true;
  released.notify_all();
  must(cudaStreamSynchronize(other));
  const Reading forward = log.flush(2, stream).result()["forward"];
  EXPECT_FALSE(early.result().contains("forward"));
  EXPECT_EQ(forward.count, ranks);
  EXPECT_GT(forward.min, 0.001);  // A sleep lasts at least as long as it was asked to.
}

TEST_F(Streams, AnImageOnTheDeviceArrivesWithItsPixelsInOrder) {
  const Tensor<std::uint8_t> planes{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  log.image("sample", planes.all(stream).with_shape({3, 2, 2}, {4, 1, 2}), 5);
  planes.zero(stream);
  log.close();
  if (!log.is_primary()) return;
  ASSERT_EQ(sink->images.size(), 1);
  EXPECT_EQ(sink->images[0].pixels,
            (std::vector<std::uint8_t>{1, 5, 9, 3, 7, 11, 2, 6, 10, 4, 8, 12}));
}

TEST_F(Streams, PinnedMemoryMayBeReadAsADeviceView) {
  const detail::cuda::PinnedMemory pinned = detail::cuda::allocate_pinned(1);
  *pinned = std::byte{7};
  log.write("x", device_view(pinned.get(), DType::uint8, 1, stream));
  EXPECT_EQ(log.flush(1).result()["x"].value, 7);
}

TEST_F(Streams, AHostPointerInADeviceViewIsMisuse) {
  const float on_host = 1;
  const std::string message =
      message_of<std::invalid_argument>([&] { log.write("x", device_view(&on_host, 1, stream)); });
  EXPECT_NE(message.find("host_view"), std::string::npos) << message;
  log.write("x", number(2, stream));
  EXPECT_EQ(log.flush(1).result()["x"].value, 2);
}

}  // namespace
}  // namespace rankmeter::testing
