// A trainer that has only NCCL. MPI merely hands out its identifier here.
#include <nccl.h>

#include <cstdlib>

#include "cuda/emulated/faults_fixture.hpp"
#include "rankmeter/nccl.hpp"
#include "support/communicator_contract.hpp"

namespace rankmeter::testing {
namespace {

using emulator::NcclFault;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

using OwnedComm = std::unique_ptr<ncclComm, decltype(&ncclCommAbort)>;

OwnedComm trainers_comm(MPI_Comm members = MPI_COMM_WORLD, bool blocking = true) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(members, &rank);
  MPI_Comm_size(members, &size);
  ncclUniqueId id{};
  if (rank == 0) ncclGetUniqueId(&id);
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, members);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = blocking ? 1 : 0;
  ncclComm_t comm = nullptr;
  ncclCommInitRankConfig(&comm, size, id, rank, &config);
  return {comm, ncclCommAbort};
}

class NcclAlone : public Faults {
 protected:
  void TearDown() override {
    emulator::set_nccl_version(0);
    Faults::TearDown();
  }

  /// The emulator ends the process if the trainer's communicator is used after this.
  static std::shared_ptr<Communicator> ranks(MPI_Comm members = MPI_COMM_WORLD,
                                             bool blocking = true) {
    const OwnedComm comm = trainers_comm(members, blocking);
    auto made = nccl(comm.get());
    MPI_Barrier(members);
    return made;
  }

  /// Its all-reduce never ends, and the clock runs until that is given up.
  Report flush_in_vain(Logger& log, int step, const char* outlook = "Until all ranks are back") {
    emulator::set_nccl_fault(NcclFault::never_finishes);
    std::jthread time = pass_until_a_warning(Seconds(100));
    Report report = log.flush(step).result();
    time.join();
    emulator::set_nccl_fault(NcclFault::none);
    EXPECT_THAT(warnings(), ::testing::Contains(HasSubstr(outlook)));
    MPI_Barrier(MPI_COMM_WORLD);
    return report;
  }

  const OwnedStream owned_stream = make_stream();
  const Stream stream = owned_stream.get();
};

TEST_F(NcclAlone, KeepsTheContractOfACommunicator) {
  const auto communicator = ranks();
  check_communicator(communicator);
  communicator->part();
}

TEST_F(NcclAlone, WorksWithAnyCommunicatorOfTheTrainersAndLeavesNothingBehind) {
  const emulator::Resources before = emulator::resources();
  for (const bool blocking : {true, false}) {
    expect_works_on(Transport::nccl, open({}, ranks(MPI_COMM_WORLD, blocking)));
  }
  EXPECT_EQ(emulator::resources(), before);
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(NcclAlone, WorksWithAnNcclThatIsTooOldToBeTakenBesideTheHost) {
  emulator::set_nccl_version(21805);
  expect_works_on(Transport::nccl, open({}, ranks()));
  emulator::set_nccl_version(21602);
  EXPECT_THAT(message_of<std::runtime_error>([] { ranks(); }),
              HasSubstr("version 2.16.2, and 2.17.0 or later is needed"));
}

TEST_F(NcclAlone, LaunchesEveryKindOfExchangeFromTheCallingThread) {
  const auto sink = std::make_shared<RecordingSink>();
  const Tensor<float> values{static_cast<float>(rank), NAN};
  const auto all = emulator::counters();
  const auto own = emulator::thread_counters();
  Logger log = open({.every = 2, .sinks = {sink}}, ranks());
  const Meter curve = log.meter("curve", {.each_step = true});
  for (int step = 1; step <= 12; ++step) {
    log.note("batch " + std::to_string(step));
    const Timer timer = log.timer("time/step");
    curve.write(values.at(rank == 2 && step == 11 ? 1 : 0, stream));
    log.write("of rank " + std::to_string(rank), step);
    log.histogram("values", values.at(0, stream), step);
    const std::optional<Flush> flush = log.step(step);
    if (!flush) continue;
    ASSERT_TRUE(flush->done());
    const Report report = flush->result();
    EXPECT_FALSE(report.partial);
    EXPECT_EQ(report["of rank 3"].value, step - 0.5);
    EXPECT_EQ(report["curve"].value, step == 12 ? 10.0 / 7 : 1.5);
    ASSERT_EQ(report.alerts.size(), step == 12 ? 1 : 0);
    for (const Alert& alert : report.alerts) {
      EXPECT_EQ(std::tie(alert.rank, alert.step, alert.note), std::tuple(2, 11, "batch 11"));
    }
  }
  log.close();
  EXPECT_EQ((emulator::counters() - all).collectives,
            (emulator::thread_counters() - own).collectives);
  EXPECT_EQ(sink->histograms.size(), rank == 0 ? 12 : 0);
}

TEST_F(NcclAlone, WritesAndStepsDoNotWaitAndASteadyFlushIsOneCollective) {
  Logger log = open({.every = 0}, ranks());
  const Tensor<int> own{rank};
  const Meter meter = log.meter("rank");
  for (std::size_t i = 0; i <= detail::cuda::nccl_window_limit; ++i) log.flush(0);
  const auto before = emulator::counters();
  {
    const emulator::Gate gate(stream);
    meter.write(own.all(stream));
    log.step(1);
  }
  EXPECT_EQ(log.flush(1).result()["rank"].value, 1.5);
  EXPECT_EQ((emulator::counters() - before).collectives, 1);
  log.close();
}

TEST_F(NcclAlone, TakesTheCommunicatorsDeviceAndRefusesAnotherOrTheHost) {
  std::shared_ptr<Communicator> made = ranks();
  must(cudaSetDevice((rank + 1) % 4));
  Logger log = open({}, std::move(made));
  EXPECT_EQ(detail::Access::device(log), rank);
  log.close();
  must(cudaSetDevice(rank));

  EXPECT_THAT(message_of<std::runtime_error>([&] { open({.device = 0}, ranks()); }),
              HasSubstr("device is 0, but the NCCL communicator is on device 1"));
  EXPECT_THAT(
      message_of<std::invalid_argument>([&] { open({.transport = Transport::host}, ranks()); }),
      HasSubstr("no way over the host"));
  EXPECT_THROW(nccl(nullptr), std::invalid_argument);
}

TEST_F(NcclAlone, OneRankMakesNoCommunicator) {
  const OwnedComm comm = trainers_comm(MPI_COMM_SELF);
  const auto before = emulator::counters();
  Logger log = open({}, nccl(comm.get()));
  log.write("one", 1);
  EXPECT_EQ(log.flush(1).result()["one"].value, 1);
  log.close();
  EXPECT_EQ((emulator::counters() - before).collectives, 0);
}

TEST_F(NcclAlone, AnAlertOfAPartOfTheJobGivesTheLaunchersRank) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &half);
  Logger log = open({}, ranks(half));
  log.write("loss", rank % 2 == 1 ? NAN : 0);
  const Alert alert = log.flush(1).result().alerts.at(0);
  EXPECT_EQ(std::pair(alert.rank, alert.global_rank), std::pair(1, rank / 2 * 2 + 1));
  log.close();
  MPI_Comm_free(&half);
}

TEST_F(NcclAlone, ASetUpThatNeverEndsThrowsAtTheTimeout) {
  const OwnedComm comm = trainers_comm();
  fail_on(1, NcclFault::init_hangs);
  EXPECT_THAT(message_of<std::runtime_error>([&] { nccl(comm.get(), Seconds(3)); }),
              HasSubstr("cannot reach the ranks through NCCL"));
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(NcclAlone, AfterATimeoutTheStreamRunsAgainAndTheRanksMeetAtTheNextFlush) {
  const auto sink = std::make_shared<RecordingSink>();
  Logger log = open({.sinks = {sink}}, ranks());
  const Tensor<int> own{rank};
  for (const int step : {1, 11}) {
    log.write("rank", own.all(stream));
    const Report partial = flush_in_vain(log, step);
    EXPECT_EQ(std::pair(partial.partial, partial["rank"].value), std::pair(true, 1.0 * rank));
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    EXPECT_FALSE(log.health().connected);
    for (int later = step + 1; later < step + 8; ++later) {
      log.write("rank", own.all(stream));
      const Report whole = log.flush(later).result();
      EXPECT_EQ(std::pair(whole.partial, whole["rank"].value), std::pair(false, 1.5));
    }
    EXPECT_EQ(std::pair(log.health().connected, log.health().transport),
              std::pair(true, Transport::nccl));
  }
  log.close();
  EXPECT_THAT(warnings(), IsEmpty());
  std::vector<std::string> told;
  for (const Incident& incident : sink->incidents) {
    told.push_back(incident.kind);
    EXPECT_THAT(incident.ranks, IsEmpty()) << incident.message;
  }
  if (rank == 0) {
    EXPECT_THAT(told, ElementsAre("lost", "rejoined", "lost", "rejoined"));
  }
}

TEST_F(NcclAlone, TheOthersAwaitALateRankAtTheirNextFlush) {
  Logger log = open({}, ranks());
  if (rank == 2) MPI_Barrier(MPI_COMM_WORLD);
  {
    const std::jthread time = pass_until_a_warning(Seconds(100));
    EXPECT_TRUE(log.flush(1).result().partial);
  }
  if (rank != 2) MPI_Barrier(MPI_COMM_WORLD);
  log.write("rank", rank);
  const Report report = log.flush(2).result();
  EXPECT_EQ(std::pair(report.partial, report["rank"].value), std::pair(false, 1.5));
  log.close();
}

TEST_F(NcclAlone, AnOldNcclDoesNotTryToMeetAgainSinceThatCouldNeverEnd) {
  emulator::set_nccl_version(22105);
  Logger log = open({}, ranks());
  flush_in_vain(log, 1, "For the rest of the run");
  EXPECT_TRUE(log.flush(2).result().partial);
  log.close();
}

TEST_F(NcclAlone, ANanOfAnOutageIsRaisedOnEveryRankOnceTheyHaveMet) {
  Logger log = open({.on_nonfinite = OnNonfinite::raise}, ranks());
  log.write("loss", rank == 2 ? NAN : 0);
  flush_in_vain(log, 1);
  log.flush(2);
  EXPECT_THAT(message_of<NonFiniteError>([&] { log.flush(3); }), HasSubstr("step 1 on rank 2"));
  log.close();
}

TEST_F(NcclAlone, RanksThatFailToMeetAgainGoOnAloneAndWaitNoMore) {
  Logger log = open({}, ranks());
  flush_in_vain(log, 1);
  emulator::set_nccl_fault(NcclFault::init_fails);
  log.flush(2);
  emulator::set_nccl_fault(NcclFault::none);
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("could not meet again")));
  const auto before = emulator::counters();
  log.write("rank", rank);
  const Report report = log.flush(3).result();
  EXPECT_EQ(std::pair(report.partial, report["rank"].value), std::pair(true, 1.0 * rank));
  log.close();
  EXPECT_EQ((emulator::counters() - before).collectives, 0);
}

TEST_F(NcclAlone, RanksThatInheritOneLaunchersRankHaveNoGlobalOne) {
  const std::string own = std::getenv("OMPI_COMM_WORLD_RANK");
  const OwnedComm comm = trainers_comm();
  setenv("OMPI_COMM_WORLD_RANK", std::to_string(rank / 2).c_str(), 1);
  const auto made = nccl(comm.get());
  setenv("OMPI_COMM_WORLD_RANK", own.c_str(), 1);
  EXPECT_EQ(made->global_rank(), -1);
  made->part();
}

TEST_F(NcclAlone, AStallAndAnEarlyNanGoToTheRanksOwnStandardError) {
  std::atomic<int> blamed = -1;
  const auto count_culprits = [&](const Incident& incident) {
    if (incident.kind == "stall") blamed = static_cast<int>(incident.ranks.size());
  };
  Logger log = open({.on_incident = count_culprits, .stall_after = Seconds(1)}, ranks());
  log.step(1);
  log.write("loss", rank == 3 ? NAN : 0);
  std::string told;
  if (rank == 3) {
    EXPECT_TRUE(contract::eventually([&] {
      for (const std::string& warning : warnings()) told += warning;
      return told.find("no step for") != told.npos && told.find("nan or inf") != told.npos;
    })) << told;
  } else if (rank == 0) {
    EXPECT_TRUE(contract::eventually([&] { return blamed >= 0; }));
    EXPECT_EQ(blamed, 0);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_EQ(log.flush(2).result().alerts.at(0).rank, 3);
  log.close();
}

}  // namespace
}  // namespace rankmeter::testing
