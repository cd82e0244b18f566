#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <thread>

#include "support/communicator_contract.hpp"
#include "support/job.hpp"
#include "support/memory.hpp"
#include "support/model.hpp"
#include "support/recording_sink.hpp"

namespace rankmeter::testing {
namespace {

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float inf = std::numeric_limits<float>::infinity();
using Floats = std::vector<float>;

TEST(Contract, MpiIsACommunicator) { check_communicator(mpi(MPI_COMM_WORLD)); }

TEST(Contract, RandomWorkloadsMatchThePlainModel) {
  for (std::uint32_t seed = 1; seed <= 4; ++seed) {
    const auto sink = std::make_shared<CurveSink>();
    Logger log = open_job({.sinks = {sink}});
    const Curves expected = check_against_model(log, seed);
    log.close();
    if (log.is_primary()) check_curves(sink->curves, expected);
  }
}

// Most of them are idle for so long that they leave the all-reduce, some more than once.
TEST(Contract, AFewOfManyMetersGiveTheirSumsInEveryWindow) {
  constexpr unsigned meters = 1500;
  Logger log = open_job();
  for (unsigned i = 0; i < meters; ++i) log.meter(std::to_string(i), {.kind = Kind::sum});
  std::mt19937 random(7);  // Every rank draws the writes of all.
  for (std::int64_t step = 1; step <= 45; ++step) {
    std::map<std::string, double> expected;
    for (int i = 0, writes = step == 20 ? 600 : 6; i < writes; ++i) {
      const std::string name = std::to_string(random() % (i % 2 == 0 ? meters : 20));
      const auto writer = static_cast<int>(random() % static_cast<unsigned>(log.world_size()));
      const auto value = static_cast<float>(random() % 100);
      const bool as_number = random() % 4 == 0;
      expected[name] += value;
      if (writer == log.rank()) as_number ? log.write(name, value) : log.write(name, place(value));
    }
    const Report report = log.flush(step).result();
    std::map<std::string, double> found;
    for (const auto& [name, reading] : report.meters) found[name] = reading.value;
    EXPECT_EQ(found, expected) << "at step " << step;
    EXPECT_FALSE(report.partial);
  }
  log.close();
}

TEST(Contract, StepFlushesWhenThePeriodDividesIt) {
  Logger log = open_job({.every = 2});
  log.write("x", place(1.0F));
  EXPECT_FALSE(log.step(1));
  log.write("x", place(3.0F));
  const Report report = log.step(2).value().result();
  EXPECT_EQ(report["x"].value, 2);
  EXPECT_EQ(report["x"].count, 2 * log.world_size());
  EXPECT_FALSE(log.flush(2).result().contains("x"));
  log.close();
}

TEST(Contract, LastFollowsTheOrderOfWritesWhereverTheyLive) {
  Logger log = open_job();
  const Meter viewed_last = log.meter("a", {.kind = Kind::last});
  const Meter number_last = log.meter("b", {.kind = Kind::last});
  for (std::int64_t step = 1; step <= 6; ++step) {  // Long enough for the names to reach NCCL.
    viewed_last.write(7.0);
    viewed_last.write(place(Floats{1, 3}));
    number_last.write(place(7.0F));
    number_last.write(log.rank());
    const Report report = log.flush(step).result();
    EXPECT_EQ(report["a"].value, 2);
    EXPECT_EQ(report["b"].value, (log.world_size() - 1) / 2.0);
  }
  log.close();
}

TEST(Contract, NothingEmptyViewsAndZeroWeightsAreIgnored) {
  Logger log = open_job();
  log.write("x", std::nullopt);
  log.write("x", place(Floats{}));
  log.write("x", place(nan), 0);
  log.write("x", place(nan), place(0.0F));
  const Report report = log.flush(1).result();
  EXPECT_FALSE(report.contains("x"));
  EXPECT_TRUE(report.alerts.empty());
  log.close();
}

TEST(Contract, StridedViewsCountEachOfTheirElementsOnce) {
  Logger log = open_job();
  Floats values(24);
  std::iota(values.begin(), values.end(), 0.0F);
  log.write("column", place(values).with_shape({4}, {6}));
  log.write("broadcast", place(Floats{1, 3}).with_shape({5, 2}, {0, 1}));
  const Report report = log.flush(1).result();
  EXPECT_EQ(report["column"].value, 9);
  EXPECT_EQ(report["column"].count, 4 * log.world_size());
  EXPECT_EQ(report["broadcast"].value, 2);
  EXPECT_EQ(report["broadcast"].count, 10 * log.world_size());
  log.close();
}

TEST(Contract, ABatchWritesEveryEntryWithItsWeight) {
  Logger log = open_job();
  log.write({{"a", place(1.0F)}, {"b", 10.0}, {"c", std::nullopt}}, place(3.0F));
  log.write({{"a", place(5.0F)}, {"b", place(Floats{2})}});
  const Report report = log.flush(1).result();
  EXPECT_EQ(report["a"].value, 2);
  EXPECT_EQ(report["b"].value, 8);
  EXPECT_FALSE(report.contains("c"));
  log.close();
}

TEST(Contract, WritesFromSeveralThreadsAllCount) {
  Logger log = open_job();
  const View one = place(1.0F);
  std::thread hook([&, rank = log.rank()] {
    set_up_memory(rank);
    for (int i = 0; i < 60; ++i) log.write("hook/" + std::to_string(i % 3), one);
  });
  std::vector<Flush> flushes;
  for (std::int64_t step = 1; step <= 5; ++step) {
    log.write("hook/0", one);
    flushes.push_back(log.flush(step));
  }
  hook.join();
  flushes.push_back(log.flush(6));
  std::int64_t count = 0;
  for (const Flush& flush : flushes) {
    for (const auto& [name, reading] : flush.result().meters) count += reading.count;
  }
  EXPECT_EQ(count, 65 * log.world_size());
  log.close();
}

TEST(Contract, AnOverflowIsNeverReportedAsAValue) {
  Logger log = open_job();
  log.write("big", place(std::vector{1.5e308, 1.5e308}));
  const Report report = log.flush(1).result();
  EXPECT_TRUE(std::isnan(report["big"].value));
  EXPECT_EQ(report["big"].max, 1.5e308);
  EXPECT_TRUE(report.alerts.empty());
  EXPECT_EQ(log.health().overflows, 1);
  log.close();
}

TEST(Contract, RanksThatCloseEarlyKeepAnsweringAndTheirLastValuesCount) {
  const auto sink = std::make_shared<RecordingSink>();
  Logger log = open_job({.every = 2, .sinks = {sink}});
  const Meter steps = log.meter("steps", {.kind = Kind::sum});
  const auto last_step = [](int rank) { return 3 + 6 * rank; };
  for (std::int64_t step = 1; step <= last_step(log.rank()); ++step) {
    steps.write(place(1.0F));
    log.step(step);
  }
  log.close();
  EXPECT_TRUE(log.health().connected);
  if (!log.is_primary()) return;
  double total = 0;
  for (const Report& report : sink->reports) {
    EXPECT_FALSE(report.partial);
    total += report["steps"].value;
  }
  const int ranks = log.world_size();
  EXPECT_EQ(total, ranks * (last_step(0) + last_step(ranks - 1)) / 2);
  EXPECT_EQ(sink->reports.back().step, last_step(ranks - 1));
}

TEST(Contract, RaiseThrowsOnceOnEveryRankAtTheNextFlush) {
  Logger log = open_job({.every = 1, .on_nonfinite = OnNonfinite::raise});
  std::vector<std::int64_t> thrown_at;
  for (std::int64_t step = 1; step <= 8; ++step) {
    log.write("loss", place(step >= 7 && plays(log, 2) ? inf : 1.0F));
    try {
      log.step(step);
    } catch (const NonFiniteError& error) {
      thrown_at.push_back(step);
      EXPECT_EQ(error.alerts().at(0).step, 7);
      EXPECT_EQ(error.alerts().at(0).rank, 2 % log.world_size());
    }
  }
  EXPECT_EQ(thrown_at, std::vector<std::int64_t>{8});
  log.close();
}

TEST(Contract, ScalarsAndImagesReachThePrimarysSinks) {
  const auto sink = std::make_shared<RecordingSink>();
  Logger log = open_job({.sinks = {sink}});
  log.scalar("fid", place(12.5F), 3);
  log.scalar("bad", place(nan), 4);
  log.image("grey", place(std::vector<std::uint8_t>{1, 2, 3, 4, 5, 6}).with_shape({3, 2}, {1, 3}),
            5);
  log.close();
  const std::size_t expected = log.is_primary() ? 1 : 0;
  ASSERT_EQ(sink->scalars.size(), expected);
  ASSERT_EQ(sink->alerts.size(), expected);
  ASSERT_EQ(sink->images.size(), expected);
  if (!log.is_primary()) return;
  EXPECT_EQ(sink->scalars[0].value, 12.5);
  EXPECT_EQ(sink->alerts[0].step, 4);
  EXPECT_EQ(sink->images[0].pixels, (std::vector<std::uint8_t>{1, 4, 2, 5, 3, 6}));
}

TEST(Contract, HistogramsKeepValuesBeyondTheEdgesAndStayApartByStep) {
  const auto sink = std::make_shared<RecordingSink>();
  Logger log = open_job({.sinks = {sink}});
  log.histogram("w", place(Floats{-1e30F, 0, 1e30F}), 1);
  log.histogram("w", place(Floats{1, 2}), 2, /*reduce=*/false);
  log.close();
  if (!log.is_primary()) return;
  ASSERT_EQ(sink->histograms.size(), 2U);
  const Histogram& wide = sink->histograms[0];
  EXPECT_EQ(wide.counts.front(), log.world_size());
  EXPECT_EQ(wide.counts.back(), log.world_size());
  EXPECT_EQ(wide.edges.front(), -1e30F);
  EXPECT_GT(wide.edges.back(), 1e30F);
  EXPECT_EQ(sink->histograms[1].count, 2);
}

}  // namespace
}  // namespace rankmeter::testing
