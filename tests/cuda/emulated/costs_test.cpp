// What the calls cost, as the emulator counts it.
#include <string>
#include <thread>

#include "cuda/job_fixture.hpp"
#include "emulator/emulator.hpp"
#include "window/reducer.hpp"

namespace rankmeter::testing {
namespace {

using emulator::Counters;

class Costs : public DeviceJob {
 protected:
  static Counters cost_of(const std::function<void()>& calls) {
    const Counters before = emulator::thread_counters();
    calls();
    return emulator::thread_counters() - before;
  }

  static void expect_no_wait(const Counters& cost) {
    EXPECT_EQ(cost.blocking_calls, 0);
    EXPECT_EQ(cost.allocations, 0);
    EXPECT_EQ(cost.kernel_loads, 0);
  }

  std::vector<NamedValue> scalars(int count) {
    std::vector<NamedValue> values;
    values.reserve(count);
    for (int i = 0; i < count; ++i) {
      values.push_back({log.meter(std::to_string(i)).name(), number(i % 10, stream)});
    }
    return values;
  }
};

TEST_F(Costs, AFlushIsOneLaunchAndOneCollectiveForTenMetersAsForAThousand) {
  const bool nccl = log.health().transport == Transport::nccl;
  std::vector<Counters> costs;
  for (const int meters : {10, 1000}) {
    const std::vector<NamedValue> values = scalars(meters);
    settle();
    expect_no_wait(cost_of([&] { log.write(values); }));
    std::optional<Flush> flush;
    costs.push_back(cost_of([&] { flush = log.flush(0); }));
    EXPECT_EQ(flush->result().meters.size(), meters);
    expect_no_wait(costs.back());
    EXPECT_EQ(costs.back().launches, 1);
    EXPECT_EQ(costs.back().collectives, nccl ? 1 : 0);
    EXPECT_EQ(costs.back().reduced_bytes, nccl ? 80 + 96 * meters : 0);
  }
  EXPECT_EQ(costs[0].copies, costs[1].copies);
}

TEST_F(Costs, IdleMetersLeaveTheCollectiveAndAGraphsReplayBringsItsOwnBack) {
  const bool nccl = log.health().transport == Transport::nccl;
  for (int i = 0; i < 3000; ++i) log.meter(std::to_string(i));
  const Graph graph(stream, [&] { log.write("2000", number(3, stream)); });
  Counters cost;
  for (std::uint64_t i = 0; i < 2 * detail::AgreedNames::idle_windows; ++i) {
    log.write("2999", number(1, stream));
    std::optional<Flush> flush;
    cost = cost_of([&] { flush = log.flush(1); });
    EXPECT_EQ(flush->result().meters.size(), 1);
  }
  expect_no_wait(cost);
  EXPECT_EQ(cost.launches, 2);  // Since there is a graph, the device is told of the step too.
  EXPECT_EQ(cost.reduced_bytes, nccl ? 80 + 96 : 0);

  for (int replayer = 0; replayer < 8; ++replayer) {  // Until the name is with NCCL again.
    if (replayer % log.world_size() == log.rank()) graph.replay(stream);
    const Report report = log.flush(2, stream).result();
    EXPECT_EQ(report["2000"].value, 3);
    EXPECT_EQ(report["2000"].count, 1);
  }
}

TEST_F(Costs, ManyScalarsAreOneLaunchAndAStepIsNone) {
  const std::vector<NamedValue> values = scalars(240);
  EXPECT_EQ(cost_of([&] { log.write(values, number(2, stream)); }).launches, 1);
  EXPECT_EQ(cost_of([&] { log.step(1); }), Counters{});
}

TEST_F(Costs, WriteEachIsOneLaunchAndAMaskAddsNone) {
  const Tensor<float> large(std::vector<float>(1100, 1));
  const View values = large.all(stream);
  const Meter meter = log.meter("x", {.kind = Kind::std});
  log.write_each("each", values);
  EXPECT_EQ(cost_of([&] { log.write_each("each", values, values); }), Counters{.launches = 1});
  EXPECT_EQ(cost_of([&] { meter.write(values, values); }), Counters{.launches = 2});
}

TEST_F(Costs, EachStepAddsALaunchAndACopyOnceInManyStepsAndNoWait) {
  constexpr int takes = 4;
  constexpr int steps = takes * detail::device_ticks;
  const Meter meter = log.meter("x", {.each_step = true});
  const emulator::Gate busy(stream);
  EXPECT_EQ(cost_of([&] {
              for (int step = 1; step <= steps; ++step) {
                meter.write(number(1, stream));
                log.step(step);
              }
            }),
            (Counters{.launches = steps + takes, .copies = takes}));
}

TEST_F(Costs, AWriteIsFiveCallsAndOneMoreForEachPointerOfAnUnknownDevice) {
  const auto calls_of = [&](std::span<const NamedValue> values, const Value& weight) {
    log.write(values, weight);
    const std::int64_t before = emulator::thread_calls();
    log.write(values, weight);
    return emulator::thread_calls() - before;
  };
  const auto placed = [&](View view) {
    view.device = log.rank();
    return view;
  };
  std::vector<NamedValue> values = scalars(100);
  EXPECT_EQ(calls_of({values.data(), 1}, 1), 5 + 1);
  EXPECT_EQ(calls_of(values, number(2, stream)), 5 + 101);
  for (NamedValue& named : values) named.value = placed(*named.value.view());
  EXPECT_EQ(calls_of({values.data(), 1}, 1), 5);
  EXPECT_EQ(calls_of(values, placed(number(2, stream))), 5);
  // Two queries for a capture, and an event each way.
  EXPECT_EQ(calls_of(values, placed(number(2, other))), 5 + 2 + 4);
}

TEST_F(Costs, NoCallWaitsAllocatesOrLoadsAKernelAfterConstruction) {
  const Tensor<double> large(std::vector<double>(1100, 0.5));
  const Counters before = emulator::counters();
  for (int step = 1; step <= 2; ++step) {
    for (int i = 0; i < detail::dtype_count; ++i) {
      const View values = device_view(large.data(), DType(i), 1100, stream);
      log.write("tensor", values, number(2, other));
      log.histogram("histogram", values, step);
    }
    log.write(scalars(20));
    log.meter("0").reset();
    log.scalar("scalar", number(1, stream), step);
    log.image("image", large.all(stream).with_shape({20, 55}), step);
    log.timer("time", stream).stop();
    EXPECT_TRUE(log.flush(step).result().contains("tensor"));
  }
  expect_no_wait(emulator::counters() - before);  // On any thread.
}

TEST_F(Costs, AVectorIsMadeWithWeightZeroAndResetInOneLaunch) {
  const Meter vector = log.meter("vector", {.kind = Kind::max, .each_step = true});
  const View ones = number(1, stream).with_shape({100}, {0});
  log.write_each("vector", ones, 0);
  log.write_each("vector", ones);
  EXPECT_EQ(cost_of([&] { vector.reset(); }).launches, 2);  // And one for the name's own meter.
  EXPECT_TRUE(log.flush(1).result().meters.empty());
}

TEST_F(Costs, AllTheWindowsThatMayBeInFlightFitInWhatWasAllocated) {
  const std::vector<NamedValue> values = scalars(20);
  settle();
  const std::size_t windows = log.health().transport == Transport::nccl
                                  ? detail::cuda::nccl_window_limit
                                  : detail::host_window_limit;
  std::vector<Flush> flushes;
  emulator::Gate busy(stream);
  expect_no_wait(cost_of([&] {
    log.write(values);
    for (std::size_t i = 0; i < windows; ++i) flushes.push_back(log.flush(1));
  }));
  EXPECT_FALSE(flushes.front().done());
  busy.open();
  EXPECT_EQ(flushes.front().result()["7"].value, 7);
}

TEST_F(Costs, WritesOnDifferentStreamsDoNotWaitForEachOther) {
  const Meter meter = log.meter("x");
  emulator::Gate busy(stream);
  meter.write(number(1, stream));
  meter.write(number(3, other));
  must(cudaStreamSynchronize(other));
  busy.open();
  EXPECT_EQ(log.flush(1).result()["x"].value, 2);
}

TEST_F(Costs, ALoggerKeepsTheSameResourcesWhileItRunsAndReleasesThemAll) {
  const emulator::Resources before = emulator::resources();
  {
    Logger brief = open_job();
    const emulator::Resources open = emulator::resources();
    for (int step = 1; step <= 30; ++step) {
      brief.write("x", number(1, stream));
      brief.histogram("h", number(1, stream), step);
      brief.timer("time", stream).stop();
      (void)brief.flush(step).result();
    }
    EXPECT_EQ(emulator::resources().device_bytes, open.device_bytes);
    EXPECT_EQ(emulator::resources().pinned_bytes, open.pinned_bytes);
    EXPECT_LT(emulator::resources().events, open.events + 12);
    brief.close();
  }
  // A release that takes long is left to finish on its own.
  while (emulator::resources() != before) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace
}  // namespace rankmeter::testing
