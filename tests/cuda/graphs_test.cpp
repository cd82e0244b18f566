// Writes that a CUDA graph captures and replays.
#include <string>
#include <thread>

#include "cuda/job_fixture.hpp"
#include "kernels/cuda/buffer.hpp"

namespace rankmeter::testing {
namespace {

using Graphs = DeviceJob;

TEST_F(Graphs, AWriteCountsAtEachReplayAndNotAtTheCapture) {
  const Meter meter = log.meter("x");
  const Graph graph(stream, [&] { meter.write(number(0, stream)); });
  EXPECT_FALSE(log.flush(0).result().contains("x"));
  for (int value = 1; value <= 5; ++value) {
    numbers.assign(0, value, stream);
    graph.replay(stream);
  }
  const Reading reading = log.flush(1).result()["x"];
  EXPECT_EQ(reading.count, 5 * ranks);
  EXPECT_EQ(reading.value, 3);
}

TEST_F(Graphs, TheStreamThatCapturedMayBeGoneOnceAStepHasNamedAnother) {
  const Meter meter = log.meter("x");
  OwnedStream brief = make_stream();
  const Graph graph(brief.get(), [&] { meter.write(number(3, brief.get())); });
  brief.reset();
  graph.replay(stream);
  log.step(1, stream);
  EXPECT_EQ(log.flush(1).result()["x"].value, 3);
}

TEST_F(Graphs, ReplaysMayOverflowTheBufferAndOutliveGrowthOfTheState) {
  constexpr int writes = 60;
  constexpr int replays = 2 * detail::cuda::buffer_entries / writes + 1;
  log.meter("x");
  const std::vector<NamedValue> values(writes, {"x", number(2, stream)});
  const Graph graph(stream, [&] { log.write(values, number(3, stream)); });
  for (int i = 0; i < detail::cuda::first_chunk_rows; ++i) log.meter(std::to_string(i));
  for (int i = 0; i < replays; ++i) graph.replay(stream);
  const Reading reading = log.flush(1).result()["x"];
  EXPECT_EQ(reading.count, writes * replays * ranks);
  EXPECT_EQ(reading.weight, 3 * writes * replays * ranks);
  EXPECT_EQ(reading.value, 2);
}

TEST_F(Graphs, ANaNInAReplayIsAlertedWithThatReplaysStep) {
  const Meter meter = log.meter("x");
  log.step(10);
  log.step(20);
  const Graph graph(stream, [&] { meter.write(number(0, stream)); });
  for (const int bad_step : {30, 140}) {  // The first replay of all, and one in a later window.
    const int first_step = bad_step == 30 ? 30 : 110;
    for (int step = first_step; step < first_step + 50; step += 10) {
      numbers.assign(0, step >= bad_step && log.rank() == ranks - 1 ? nan_index : 1, other);
      graph.replay(other);
      log.step(step, other);
    }
    const Report report = log.flush(first_step + 40, other).result();
    ASSERT_EQ(report.alerts.size(), 1);
    EXPECT_EQ(report.alerts[0].step, bad_step);
    EXPECT_EQ(report.alerts[0].rank, ranks - 1);
  }
}

TEST_F(Graphs, AReplayIsTheLastWriteWhenItComesLast) {
  const Meter meter = log.meter("x", {.kind = Kind::last});
  const Graph graph(stream, [&] { meter.write(number(1, stream)); });
  meter.write(7);
  log.step(1);
  meter.write(number(8, stream));
  graph.replay(stream);
  EXPECT_EQ(log.flush(2).result()["x"].value, 1);
  graph.replay(stream);
  meter.write(9);
  EXPECT_EQ(log.flush(3).result()["x"].value, 9);
}

TEST_F(Graphs, TensorsOfManyBlocksAreReplayedSideBySideWithOtherWrites) {
  const Tensor<float> ones(std::vector<float>(1100, 1));
  const Tensor<float> twos(std::vector<float>(1100, 2));
  const Meter replayed = log.meter("replayed");
  const Meter direct = log.meter("direct");
  const Graph graph(stream, [&] { replayed.write(ones.all(stream)); });
  for (int i = 0; i < 3; ++i) {
    graph.replay(other);
    direct.write(twos.all(stream));
  }
  const Report report = log.flush(1, other).result();
  EXPECT_EQ(report["replayed"].count, 3300 * ranks);
  EXPECT_EQ(report["replayed"].value, 1);
  EXPECT_EQ(report["direct"].value, 2);
}

TEST_F(Graphs, WhatCannotBeReplayedIsMisuseAndLeavesTheCaptureWhole) {
  const Meter meter = log.meter("x");
  Timer timer = log.timer("time", stream);
  const View one = number(1, stream);
  const std::vector<std::function<void()>> calls{[&] { log.flush(1); },
                                                 [&] { log.step(1, stream); },
                                                 [&] { log.meter("new"); },
                                                 [&] { log.write("new", one); },
                                                 [&] { log.histogram("h", one, 1); },
                                                 [&] { (void)log.timer("time", stream); },
                                                 [&] { timer.stop(); },
                                                 [&] { meter.reset(); },
                                                 [&] { meter.write(one, number(1, other)); },
                                                 [&] { log.close(); }};
  const Graph graph(stream, [&] {
    meter.write(one);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      EXPECT_NE(message_of<std::logic_error>(calls[i]).find("CUDA graph"), std::string::npos) << i;
    }
  });
  graph.replay(stream);
  const Report report = log.flush(1).result();
  EXPECT_EQ(report.meters.size(), 1);
  EXPECT_EQ(report["x"].count, ranks);
}

TEST_F(Graphs, TheBackgroundThreadDoesNotBreakACapture) {
  const Meter meter = log.meter("x");
  meter.write(number(4, other));
  log.histogram("h", number(4, other), 1);
  const Flush flush = log.flush(1);
  const Graph graph(stream, [&] {
    EXPECT_EQ(flush.result()["x"].value, 4);
    meter.write(number(5, stream));
  });
  graph.replay(stream);
  EXPECT_EQ(log.flush(2).result()["x"].value, 5);
}

TEST_F(Graphs, AnotherThreadWritesOnItsOwnStreamDuringACapture) {
  const Meter meter = log.meter("x");
  const Graph graph(stream, [&] {
    meter.write(number(5, stream));
    std::thread([&] { meter.write(number(1, other), number(3, other)); }).join();
  });
  graph.replay(stream);
  EXPECT_EQ(log.flush(1, stream).result()["x"].value, 2);
}

TEST_F(Graphs, AReplayAfterTheLoggerIsGoneIsHarmless) {
  std::optional<Graph> graph;
  {
    Logger brief = open_job();
    const Meter meter = brief.meter("x");
    graph.emplace(stream, [&] { meter.write(number(1, stream)); });
    brief.close();
  }
  graph->replay(stream);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
}

}  // namespace
}  // namespace rankmeter::testing
