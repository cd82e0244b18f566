// Names that nobody writes any more leave the all-reduce, and come back when they are written.
#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <tuple>

#include "support/thread_ranks.hpp"
#include "window/agreed_names.hpp"

namespace rankmeter::testing {
namespace {

constexpr auto idle_windows = static_cast<std::int64_t>(detail::AgreedNames::idle_windows);
constexpr std::size_t max_idle_names = detail::AgreedNames::max_idle_names;

constexpr std::size_t bytes_for(std::size_t meters) { return 80 + 96 * meters; }

/// Makes that many meters, and flushes until they are idle. Returns the last step.
std::int64_t make_idle(Logger& log, std::size_t meters) {
  for (std::size_t i = 0; i < meters; ++i) log.meter("idle/" + std::to_string(i));
  for (std::int64_t step = 0; step <= idle_windows; ++step) {
    log.write("busy", 1);
    std::ignore = log.flush(step).result();
  }
  return idle_windows;
}

TEST(IdleNames, ManyLeaveTheAllReduceAndAFewStay) {
  for (const std::size_t idle : {max_idle_names, max_idle_names + 1}) {
    ThreadRanks job(2);
    job.run([&](int rank) {
      Logger log = job.open(rank);
      const std::int64_t step = make_idle(log, idle);
      job.take_traffic(rank);
      log.write("busy", rank);
      EXPECT_EQ(log.flush(step + 1).result()["busy"].value, 0.5);
      const ThreadRanks::Traffic traffic = job.take_traffic(rank);
      EXPECT_EQ(traffic.collectives, 1U);
      EXPECT_EQ(traffic.bytes, bytes_for(idle > max_idle_names ? 1 : 1 + idle));
      log.close();
    });
  }
}

TEST(IdleNames, ANewNameAtEachStepCostsNoMoreLateInARunThanEarly) {
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = job.open(rank);
    for (int step = 1; step <= 4 * static_cast<int>(max_idle_names); ++step) {
      job.take_traffic(rank);
      log.write(std::to_string(step), step + rank);
      EXPECT_EQ(log.flush(step).result()[std::to_string(step)].value, step + 0.5);
      EXPECT_LT(job.take_traffic(rank).bytes, bytes_for(max_idle_names + 2 * idle_windows));
    }
    log.close();
  });
}

TEST(IdleNames, OneRanksWriteBringsANameBackInThatWindowWithItsNan) {
  ThreadRanks job(3);
  job.run([&](int rank) {
    Logger log = job.open(rank);
    const std::int64_t step = make_idle(log, 2 * max_idle_names);
    if (rank == 1) log.write("idle/7", 5);
    if (rank == 2) log.write("idle/8", std::nan(""));
    const Report report = log.flush(step + 1).result();
    EXPECT_EQ(report["idle/7"].value, 5);
    EXPECT_EQ(report.alerts.at(0).meter, "idle/8");
    EXPECT_EQ(report.alerts.at(0).rank, 2);
    EXPECT_FALSE(report.partial);
    log.close();
  });
}

TEST(IdleNames, TheOptionsThatLostAConflictStayOutWhenTheyComeBackFirst) {
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = job.open(rank);
    const Meter meter = log.meter("x", {.kind = rank == 0 ? Kind::mean : Kind::sum});
    const std::int64_t step = make_idle(log, 2 * max_idle_names);
    if (rank == 1) meter.write(100);
    EXPECT_FALSE(log.flush(step + 1).result().contains("x"));
    meter.write(rank == 0 ? 1 : 100);
    EXPECT_EQ(log.flush(step + 2).result()["x"].value, 1);
    EXPECT_EQ(log.health().conflicts, 1);
    log.close();
  });
}

}  // namespace
}  // namespace rankmeter::testing
