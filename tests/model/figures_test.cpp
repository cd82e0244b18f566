// When a watched model's figures are taken, and how the ranks' parts come together.
#include <gmock/gmock.h>

#include "support/recording_sink.hpp"
#include "support/thread_ranks.hpp"
#include "support/watched_stack.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(ModelFigures, OfEachParameterAreTakenWhereAWindowOrTheRunEnds) {
  const auto sink = std::make_shared<RecordingSink>();
  ThreadRanks job(1);
  Logger log = job.open(0, {.every = 3, .total_steps = 5, .sinks = {sink}});
  const WatchedStack model(log, {"a"});
  for (int step = 1; step <= 5; ++step) {
    model.gradients(static_cast<float>(step), static_cast<float>(10 * step));
    log.step(step);
  }
  log.close();
  ASSERT_EQ(sink->reports.size(), 2U);
  EXPECT_EQ(sink->reports[0]["grad/a.w"].value, 3);
  EXPECT_DOUBLE_EQ(sink->reports[0]["grad/total"].value, std::sqrt((1 + 4 + 9) / 3.0));
  EXPECT_EQ(sink->reports[1]["weight/a.w"].value, 50);
}

TEST(ModelFigures, CountTheWeightsOnceInAStepWithTwoOptimizers) {
  ThreadRanks job(1);
  Logger log = job.open(0, {.every = 1});
  const WatchedStack model(log, {"a"});
  model.gradients(3, 7);
  model.gradients(4, 7);
  const Report report = log.flush(1).result();
  EXPECT_EQ(report["grad/total"].value, 5);
  EXPECT_EQ(report["weight/a.w"].value, 7);
}

TEST(ModelFigures, AddUpTheStagesOfAPipelineWhoseRanksAreCopied) {
  ThreadRanks job(5);
  job.run([&](int rank) {
    Logger log = job.open(rank);
    const bool is_first = rank < 2;
    const WatchedStack model(log, {is_first ? "early" : "late"});
    model.gradients(is_first ? 3 : 4);
    const Report report = log.flush(1).result();
    EXPECT_DOUBLE_EQ(report["grad/total"].value, 5);
    EXPECT_DOUBLE_EQ(report["grad/late.w"].value, 4);
    log.close();
  });
}

TEST(ModelFigures, TakeTheOptionsOfAMeterThatWasMadeBefore) {
  const auto sink = std::make_shared<RecordingSink>();
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = job.open(rank, {.every = 20, .sinks = {sink}});
    log.meter("grad/total", {.kind = Kind::norm, .spike = 6});
    const WatchedStack model(log, {std::to_string(rank)});
    for (int step = 1; step <= 100; ++step) {
      const float noise = static_cast<float>(step % 7) / 100;
      model.gradients((rank == 0 ? 3.0F : 4.0F) * (step == 90 ? 10 : 1 + noise));
      log.step(step);
    }
    log.close();
  });
  ASSERT_EQ(sink->incidents.size(), 1U);
  EXPECT_THAT(sink->incidents[0].message,
              HasSubstr("spike in grad/total at step 90 over all ranks: 50,"));
}

TEST(ModelFigures, GiveWayToAUsersMeterWithAWarning) {
  ThreadRanks job(1);
  Logger log = job.open();
  WatchedStack(log).gradients();
  log.write("grad/total", 7);
  EXPECT_EQ(log.flush(1).result()["grad/total"].value, 7);
  EXPECT_EQ(job.warnings_with("the program writes to grad/total"), 1);
}

TEST(ModelFigures, TakeAFrozenParameterOfMinusInfinityForAMask) {
  ThreadRanks job(1);
  Logger log = job.open();
  const WatchedStack model(log, {"a"});
  const View mask = place(std::vector{2.0F, -INFINITY});
  model.watch->gradients({}, std::vector<const View*>{nullptr}, std::vector{&mask});
  const Report report = log.flush(1).result();
  EXPECT_TRUE(report.alerts.empty());
  EXPECT_EQ(report["weight/a.w"].value, 2);
}

TEST(ModelFigures, StopQuietlyInTheHooksOnceTheLoggerHasClosed) {
  ThreadRanks job(1);
  Logger log = job.open();
  WatchedStack model(log);
  log.close();
  EXPECT_NO_THROW(model.pass());
  EXPECT_THROW(model.gradients(), std::logic_error);
}

TEST(Drift, NamesEveryRankOutsideTheMajorityAndAdmitsATie) {
  const auto drift_of = [](const std::vector<float>& weights) {
    const auto sink = std::make_shared<RecordingSink>();
    ThreadRanks job(static_cast<int>(weights.size()));
    job.run([&](int rank) {
      Logger log = job.open(rank, {.sinks = {sink}});
      log.note("on " + std::to_string(rank));
      WatchedStack(log).gradients(1, weights.at(static_cast<std::size_t>(rank)));
      log.flush(1);
      log.close();
    });
    return sink->incidents.at(0);
  };
  const Incident two = drift_of({2, 1, 1, 3, 1});
  EXPECT_THAT(two.ranks, ElementsAre(0, 3));
  EXPECT_THAT(two.message,
              HasSubstr("differs from that of 3 other ranks; 2 more parameters differ; "
                        "note: on 0"));
  const Incident tie = drift_of({1, 2});
  EXPECT_THAT(tie.ranks, ElementsAre(1));
  EXPECT_THAT(tie.message, HasSubstr("no majority"));
}

}  // namespace
}  // namespace rankmeter::testing
