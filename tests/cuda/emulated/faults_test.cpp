// NCCL and devices that are missing, shared or broken, on four emulated ranks.
#include <gmock/gmock.h>
#include <nccl.h>

#include <cstddef>
#include <cstdlib>

#include "comm/peers.hpp"
#include "cuda/backend.hpp"
#include "cuda/emulated/faults_fixture.hpp"
#include "cuda/locked_accumulator.hpp"
#include "cuda/nccl/library.hpp"
#include "emulator/emulator.hpp"
#include "support/live_sink.hpp"
#include "support/recording_sink.hpp"

namespace rankmeter::testing {
namespace {

using detail::cuda::LockedAccumulator;
using detail::cuda::Nccl;
using emulator::NcclFault;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Our declarations against NCCL's own.
using Library = detail::cuda::NcclLibrary;
static_assert(int(Library::Result::success) == ncclSuccess);
static_assert(int(Library::Result::in_progress) == ncclInProgress);
static_assert(int(Library::Type::float64) == ncclFloat64 && int(Library::Type::uint8) == ncclUint8);
static_assert(int(Library::Operator::sum) == ncclSum && int(Library::Operator::max) == ncclMax);
static_assert(sizeof(Library::Id) == sizeof(ncclUniqueId));
static_assert(offsetof(Library::Config, blocking) == offsetof(ncclConfig_t, blocking));
static_assert(offsetof(Library::Config, min_ctas) == offsetof(ncclConfig_t, minCTAs));
static_assert(offsetof(Library::Config, max_ctas) == offsetof(ncclConfig_t, maxCTAs));
static_assert(offsetof(Library::Config, net_name) == offsetof(ncclConfig_t, netName));
static_assert(sizeof(Library::Config) == offsetof(ncclConfig_t, splitShare));
constexpr ncclConfig_t nccl_defaults = NCCL_CONFIG_INITIALIZER;
static_assert(Library::Config().magic == nccl_defaults.magic);
static_assert(Library::Config().cga_cluster_size == nccl_defaults.cgaClusterSize);

TEST_F(Faults, AllRanksFallBackToTheHostWhenNcclFailsToStartOnOne) {
  for (const auto& [fault, reason] :
       {std::pair(NcclFault::missing, "on rank 2, NCCL (libnccl.so.2) could not be loaded"),
        std::pair(NcclFault::init_fails, "on rank 2, NCCL failed"),
        std::pair(NcclFault::wrong_answer, "on rank 2, NCCL gave a wrong answer"),
        std::pair(NcclFault::launch_fails, "on rank 2, NCCL failed to launch"),
        std::pair(NcclFault::async_error, "on rank 2, NCCL failed to communicate")}) {
    fail_on(2, fault);
    expect_works_on(Transport::host, open());
    if (rank == 0) {
      EXPECT_THAT(warnings(), ElementsAre(HasSubstr(reason)));
    }
  }
}

TEST_F(Faults, EveryRankThrowsWhenNcclWasDemandedAndCannotBeHad) {
  fail_on(3, NcclFault::missing);
  EXPECT_THAT(message_of<std::runtime_error>([&] { open({.transport = Transport::nccl}); }),
              HasSubstr("on rank 3"));
}

TEST_F(Faults, ANcclThatIsLateAtTheStartIsGivenUpByAllRanks) {
  const detail::WaitLimit limit(Seconds(600));
  detail::Peers peers(mpi(MPI_COMM_WORLD), limit);
  const Tensor<float> one{1};
  for (const NcclFault fault : {NcclFault::init_hangs, NcclFault::never_finishes}) {
    fail_on(1, fault);
    const auto device = detail::cuda_backend().open(rank);
    LockedAccumulator& accumulator = LockedAccumulator::of(*device);
    const auto nccl = std::make_shared<Nccl>(accumulator.context());
    EXPECT_THAT(accumulator.connect(*nccl, peers, Seconds(0.3)).value_or(""), HasSubstr("in time"));
    accumulator.forget_streams();  // Its own stream, on which the check was stuck, runs again.
    EXPECT_TRUE(result_of(accumulator.flush({.end = 1})).empty());
  }
}

TEST_F(Faults, NcclErrorsInAFlushAbortTheCommunicatorAtOnce) {
  const Tensor<int> own{rank};
  for (const NcclFault fault : {NcclFault::launch_fails, NcclFault::async_error}) {
    emulator::set_nccl_fault(NcclFault::none);
    Logger log = open({.transport = Transport::nccl});
    MPI_Barrier(MPI_COMM_WORLD);
    emulator::set_nccl_fault(fault);
    expect_goes_on_over_the_host(log, own.all(nullptr));
  }
}

TEST_F(Faults, AFlushThatFollowsAnAbortStillDeliversItsRows) {
  const detail::WaitLimit limit(Seconds(600));
  detail::Peers peers(mpi(MPI_COMM_WORLD), limit);
  const Tensor<float> seven{7};
  const View view = seven.all(nullptr);
  const auto device = detail::cuda_backend().open(rank);
  LockedAccumulator& accumulator = LockedAccumulator::of(*device);
  const auto nccl = std::make_shared<Nccl>(accumulator.context());
  ASSERT_EQ(accumulator.connect(*nccl, peers, Seconds(600)), std::nullopt);
  nccl->abort();
  accumulator.write(std::array{detail::DeviceWrite{.values = &view}});
  const detail::cuda::NcclPart part{*nccl};
  const detail::DeviceWindow window = accumulator.flush({.end = 1}, &part);
  EXPECT_EQ(result_of(window.rows).at(0).row.values.sum, 7);
  EXPECT_THROW(result_of(window.reduced), detail::TransportError);
}

TEST_F(Faults, RanksThatShareAGpuUseTheHost) {
  must(cudaSetDevice(rank / 2));
  expect_works_on(Transport::host, open());
  EXPECT_THAT(message_of<std::runtime_error>([&] { open({.transport = Transport::nccl}); }),
              HasSubstr("ranks 0 and 1 share a GPU"));
}

TEST_F(Faults, RanksThatNcclTakesForDifferentHostsMayShareAGpu) {
  must(cudaSetDevice(0));
  setenv("NCCL_HOSTID", std::to_string(rank).c_str(), 1);
  expect_works_on(Transport::nccl, open());
  unsetenv("NCCL_HOSTID");
}

TEST_F(Faults, APointerOnAnotherDeviceIsMisuseAndTheCurrentDeviceStays) {
  const Tensor<float> ours{1};
  const OwnedStream stream = make_stream();
  const int neighbour = (rank + 1) % 4;
  must(cudaSetDevice(neighbour));
  const Tensor<float> theirs{2};
  {
    Logger log = open({.device = rank});
    const std::string message =
        message_of<std::invalid_argument>([&] { log.write("loss", theirs.all(nullptr)); });
    EXPECT_THAT(message, HasSubstr("loss"));
    EXPECT_THAT(message, HasSubstr("select the device first"));
    EXPECT_THAT(message, HasSubstr("pass `device`"));
    log.write("loss", ours.all(stream.get()));
    EXPECT_EQ(log.flush(1).result()["loss"].value, 1);
    log.close();
  }
  int current = -1;
  must(cudaGetDevice(&current));
  EXPECT_EQ(current, neighbour);
}

TEST_F(Faults, ACardWithoutCodeOnSomeRanksIsOneWarningAndHostValuesGoOn) {
  const Tensor<int> own{rank};
  const bool bad = rank >= 2;
  if (bad) emulator::set_launch_error(cudaErrorNoKernelImageForDevice);
  const std::string refusal =
      message_of<std::runtime_error>([&] { open({.transport = Transport::nccl}); });
  Logger log = open();
  emulator::set_launch_error(cudaSuccess);

  EXPECT_THAT(refusal, HasSubstr("no code for the card"));
  EXPECT_THAT(message_of<std::invalid_argument>([&] { log.write("device", own.all(nullptr)); }),
              bad ? ::testing::Matcher<std::string>(HasSubstr("no code for the card")) : "");
  log.write("host", rank);
  const Report report = log.flush(1).result();
  EXPECT_EQ(report["device"].value, 0.5);
  EXPECT_EQ(report["host"].value, 1.5);
  log.close();
  const std::vector<std::string> said = warnings();
  ASSERT_EQ(said.size(), rank == 0 ? 1 : 0);
  EXPECT_THAT(said, ::testing::Each(HasSubstr("on rank 2")));
}

TEST_F(Faults, EveryRankThrowsWhenOneHasNoMemoryToStartWith) {
  emulator::set_out_of_memory(rank == 1);
  const std::string message = message_of<std::runtime_error>([&] { open(); });
  emulator::set_out_of_memory(false);
  EXPECT_THAT(message, HasSubstr("allocate"));
  EXPECT_THAT(message, HasSubstr("rank 1"));
}

TEST_F(Faults, AFullCardCostsOnlyTheDeviceValuesOfMetersThatGotNoRoom) {
  const Tensor<int> own{rank};
  Logger log = open();
  log.meter("old");
  emulator::set_out_of_memory(rank == 0);
  for (int i = 0; i < 300; ++i) log.write(std::to_string(i), rank);
  log.write({{"old", own.all(nullptr)}, {"new", own.all(nullptr)}});
  const Report full = log.flush(1).result();
  emulator::set_out_of_memory(false);
  EXPECT_EQ(full["old"].value, 1.5);
  EXPECT_EQ(full["299"].value, 1.5);
  EXPECT_EQ(full["new"].value, 2);
  EXPECT_TRUE(full.partial);
  EXPECT_EQ(log.health().dropped, rank == 0 ? 1 : 0);

  log.flush(2);
  log.write("new", own.all(nullptr));
  const Report later = log.flush(3).result();
  EXPECT_EQ(later["new"].value, 1.5);
  EXPECT_FALSE(later.partial);
  log.close();
  EXPECT_TRUE(log.health().connected);
}

TEST_F(Faults, AGraphThatLacksAWriteMakesEveryLaterReportPartial) {
  const Tensor<int> own{rank};
  const auto owned = make_stream();
  const Stream stream = owned.get();
  Logger log = open();
  log.meter("old");
  emulator::set_out_of_memory(rank == 1);
  for (int i = 0; i < 300; ++i) log.meter(std::to_string(i));
  emulator::set_out_of_memory(false);
  const Graph graph(stream, [&] { log.write("299", own.all(stream)); });
  for (std::int64_t step = 1; step <= 2; ++step) {
    graph.replay(stream);
    const Report report = log.flush(step, stream).result();
    EXPECT_EQ(report["299"].count, 3);
    EXPECT_TRUE(report.partial);
  }
  log.close();
}

TEST_F(Faults, CloseWaitsForDeviceTimers) {
  const auto sink = std::make_shared<RecordingSink>();
  Logger log = open({.sinks = {sink}});
  for (int i = 0; i < 10; ++i) log.timer("forward", nullptr).stop();
  log.close();
  if (rank == 0) {
    EXPECT_EQ(sink->reports.at(0)["forward"].count, 40);
  }
}

TEST_F(Faults, HostValuesGoOnAfterOneRanksGpuHasFailed) {
  const Tensor<int> own{rank};
  Logger log = open({.transport = Transport::host});
  log.write("device", own.all(nullptr));
  if (rank == 3) emulator::set_device_error(cudaErrorIllegalAddress);
  log.write("device", own.all(nullptr));
  log.write("host", rank);
  const Report report = log.flush(1).result();
  EXPECT_TRUE(report.partial);
  EXPECT_EQ(report["device"].value, 1);
  EXPECT_EQ(report["host"].value, 1.5);
  EXPECT_EQ(log.health().device_errors, rank == 3 ? 1 : 0);
  log.close();
  emulator::set_device_error(cudaSuccess);
}

TEST_F(Faults, AnAllReduceThatNeverEndsIsAbortedAndTheStreamRunsAgain) {
  const Tensor<int> own{rank};
  Logger log = open({.timeout = Seconds(600), .transport = Transport::nccl});
  MPI_Barrier(MPI_COMM_WORLD);
  fail_on(2, NcclFault::never_finishes);
  const std::jthread time = pass_until_a_warning(Seconds(600));
  expect_goes_on_over_the_host(log, own.all(nullptr));
}

TEST_F(Faults, ARankThatComesLateToAnAbortedAllReduceDoesNotWaitATimeoutOfItsOwn) {
  const Tensor<int> own{rank};
  Logger log = open({.transport = Transport::nccl});
  // Only the primary's clock moves, so the others must learn from it that the wait is over.
  const std::jthread time = rank == 0 ? pass_until_a_warning(Seconds(300)) : std::jthread();
  if (rank != 2) {
    EXPECT_TRUE(log.flush(0).result().partial);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 2) {
    EXPECT_TRUE(log.flush(0).result().partial);
  }
  EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
  train_until_whole(log, own.all(nullptr));
  log.close();
}

TEST_F(Faults, ADevicesNanReachesThePrimaryBeforeItsWindowEnds) {
  const Tensor<float> loss{rank == 2 ? NAN : 1};
  const auto sink = std::make_shared<LiveSink>();
  Logger log = open({.sinks = {sink}});
  log.step(6);
  log.note("batch 7");
  log.write("loss", loss.all(nullptr));
  log.step(7);
  must(cudaStreamSynchronize(nullptr));  // The emulator runs nothing until then.
  if (rank == 0) {
    const Incident told = sink->await("nonfinite");
    EXPECT_EQ(std::tie(told.name, told.step, told.note), std::tuple("loss", 7, "batch 7"));
    EXPECT_THAT(told.ranks, ElementsAre(2));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_EQ(log.flush(7).result().alerts.at(0).note, "batch 7");
  log.close();
}

}  // namespace
}  // namespace rankmeter::testing
