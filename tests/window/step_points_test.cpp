#include "window/points/step_points.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "support/curve_sink.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

using detail::max_points;

class Points : public ::testing::Test {
 protected:
  /// Runs a job, and closes it.
  void run(ThreadRanks& job, const std::function<void(Logger&)>& train) {
    job.run([&](int rank) {
      Logger log = job.open(rank, {.sinks = {sink}});
      train(log);
      log.close();
    });
  }

  std::shared_ptr<CurveSink> sink = std::make_shared<CurveSink>();
};

TEST_F(Points, TakeOneMoreAllReduceAndOnlyInAWindowThatHasAny) {
  ThreadRanks job(3);
  run(job, [&](Logger& log) {
    const Meter loss = log.meter("loss", {.spike = 6});
    const Meter norm = log.meter("norm/0", {.kind = Kind::norm, .each_step = true});
    std::int64_t step = 0;
    const auto collectives_of_window = [&](bool writes) {
      job.take_traffic(log.rank());
      for (int i = 0; i < 20; ++i) {
        if (writes) log.write({{loss.name(), 1}, {norm.name(), 1}});
        log.step(++step);
      }
      (void)log.flush(step).result();
      return job.take_traffic(log.rank()).collectives;
    };
    collectives_of_window(true);
    EXPECT_EQ(collectives_of_window(true), 2U);
    EXPECT_EQ(collectives_of_window(false), 1U);
  });
  EXPECT_DOUBLE_EQ(sink->curves["norm/0"].at(33), std::sqrt(3));
}

TEST_F(Points, MatchByTheirStepWhenRanksNameDifferentOnes) {
  ThreadRanks job(2);
  run(job, [](Logger& log) {
    const Meter sum = log.meter("sum", {.kind = Kind::sum, .each_step = true});
    for (std::int64_t step = 1; step <= 6; ++step) {
      if (step % (2 + log.rank()) != 0) continue;
      sum.write(1 + 9 * log.rank());
      log.step(step);
    }
    log.flush(6);
  });
  EXPECT_EQ(sink->curves["sum"], (Curve{{2, 1}, {3, 10}, {4, 1}, {6, 11}}));
}

TEST_F(Points, LoseNoValueWhenEveryRankNamesStepsOfItsOwn) {
  ThreadRanks job(12);
  run(job, [](Logger& log) {
    log.meter("sum", {.kind = Kind::sum, .each_step = true}).write(1);
    log.step(1 + log.rank());
    log.flush(20);
  });
  double total = 0;
  for (const auto& [step, value] : sink->curves["sum"]) total += value;
  EXPECT_EQ(total, 12);
  EXPECT_EQ(job.warnings_with("share one point"), 1);
}

TEST_F(Points, AreFewerForAllVectorsOnlyAlsoIfOneRankHasTheLongOnes) {
  constexpr std::int64_t own = 64;
  const std::vector<double> many(detail::max_window_points / own - 1);
  ThreadRanks job(2);
  run(job, [&](Logger& log) {
    const Meter sum = log.meter("sum/0", {.kind = Kind::sum, .each_step = true});
    const Meter loss = log.meter("loss", {.each_step = true});
    log.meter("many", {.each_step = true});
    if (!log.is_primary()) log.write_each("many", host_view(many.data(), many.size()), 0);
    for (std::int64_t step = 1; step <= own + 10; ++step) {
      sum.write(1);
      loss.write(1);
      log.step(step);
    }
  });
  EXPECT_EQ(sink->curves["loss"].size(), own + 10);
  const Curve& sums = sink->curves["sum/0"];
  EXPECT_EQ(std::tuple(sums.size(), sums.at(own), sums.at(own + 10)), std::tuple(own + 1, 2, 20));
  EXPECT_EQ(job.warnings_with("share one point"), 1);
}

TEST_F(Points, OfANormThatOnlyTheWholeJobMergesAreOverAllTheirSteps) {
  constexpr std::size_t own = 64;
  ThreadRanks job(12);  // So many sorts of steps do not all get a point.
  run(job, [](Logger& log) {
    const Meter norm = log.meter("norm", {.kind = Kind::norm, .each_step = true});
    for (std::size_t i = 0; i < own; ++i) {
      norm.write(log.rank() == 11 ? 2 : 0);
      log.step(static_cast<std::int64_t>(1 + 12 * i) + log.rank());
    }
    log.flush(12 * own);
  });
  EXPECT_EQ(job.warnings_with("share one point"), 1);
  EXPECT_DOUBLE_EQ(sink->curves["norm"].at(12 * own), 2);
}

TEST_F(Points, ComeFromRanksThatMakeTheMeterLateOrCloseEarly) {
  ThreadRanks job(3);
  run(job, [](Logger& log) {
    for (std::int64_t step = 1; step <= (log.rank() == 2 ? 3 : 6); ++step) {
      if (step > (log.rank() == 0 ? 5 : 2 - log.rank())) {
        log.meter("sum", {.kind = Kind::sum, .each_step = true}).write(std::pow(10, log.rank()));
      }
      log.step(step);
      if (step % 2 == 0) log.flush(step);
    }
  });
  EXPECT_EQ(sink->curves["sum"], (Curve{{1, 100}, {2, 110}, {3, 110}, {4, 10}, {5, 10}, {6, 11}}));
}

TEST_F(Points, PastTheLimitMergeIntoTheLastWithOneWarning) {
  constexpr auto own = static_cast<std::int64_t>(max_points);
  for (const int ranks : {1, 2}) {
    ThreadRanks job(ranks);
    sink = std::make_shared<CurveSink>();
    run(job, [&](Logger& log) {
      const Meter sum = log.meter("sum", {.kind = Kind::sum, .spike = 6});
      const Meter norm = log.meter("norm", {.kind = Kind::norm, .each_step = true});
      for (std::int64_t step = 1; step <= own + 101; ++step) {
        sum.write(1);
        norm.write(2);
        log.step(step);
        if (step == own + 100) log.flush(step);
      }
    });
    const Curve& sums = sink->curves["sum"];
    EXPECT_EQ(sums.size(), max_points + 2);
    EXPECT_EQ(std::tuple(sums.at(own), sums.at(own + 100), sums.at(own + 101)),
              std::tuple(ranks, 100 * ranks, ranks));
    EXPECT_DOUBLE_EQ(sink->curves["norm"].at(own + 100), 2 * std::sqrt(ranks));
    EXPECT_EQ(job.warnings_with("share one point"), 1);
    EXPECT_TRUE(sink->incidents.empty());
  }
}

TEST_F(Points, OfARateAreOverTheSlowestRanksTimeWithoutPauses) {
  static thread_local Seconds now;
  ThreadRanks job(2);
  job.backends.clock.steady = [] { return now; };
  run(job, [](Logger& log) {
    const Meter tokens = log.meter("tokens", {.kind = Kind::rate, .each_step = true});
    for (std::int64_t step = 1; step <= 2; ++step) {
      tokens.write(50, 3);
      now += Seconds(step * (1 + log.rank()));
      log.step(step);
      log.progress({.paused = true});
      now += Seconds(1000);
      log.progress({.paused = false});
    }
    const Reading training = log.flush(2).result()["tokens"];
    EXPECT_EQ(std::pair(training.value, training.span), std::pair(100.0, 6.0));

    log.meter("validation", {.kind = Kind::rate}).write(50);
    now += Seconds(10);
    EXPECT_EQ(log.flush(2).result()["validation"].value, 10);
  });
  EXPECT_EQ(sink->curves["tokens"].size(), 2U);
}

TEST_F(Points, OfARateLeaveOutACheckpointAndAValidationHasItsOwnTime) {
  static thread_local Seconds now;
  for (const bool each_step : {false, true}) {
    ThreadRanks job(2);
    job.backends.clock.steady = [] { return now; };
    sink = std::make_shared<CurveSink>();
    run(job, [&](Logger& log) {
      const Meter tokens = log.meter("tokens", {.kind = Kind::rate, .each_step = each_step});
      const Meter samples = log.meter("validation", {.kind = Kind::rate, .each_step = each_step});
      for (std::int64_t step = 1; step <= 5; ++step) {
        tokens.write(50);
        now += Seconds(100);
        log.step(step);
      }
      now += Seconds(20);
      if (log.is_primary()) samples.write(1000);
      log.flush(5);
      tokens.write(250);
      now += Seconds(3000);
    });
    EXPECT_DOUBLE_EQ(sink->curves["validation"].at(5), 50);
    EXPECT_DOUBLE_EQ(sink->curves["tokens"].at(5), each_step ? 6 : 2);
  }
}

TEST_F(Points, OfARateAreOverBothOfTwoValidationsAtOneStep) {
  static thread_local Seconds now;
  for (const bool each_step : {false, true}) {
    ThreadRanks job(2);
    job.backends.clock.steady = [] { return now; };
    sink = std::make_shared<CurveSink>();
    run(job, [&](Logger& log) {
      const Meter samples = log.meter("validation", {.kind = Kind::rate, .each_step = each_step});
      now += Seconds(100);
      log.step(1);
      for (const double seconds : {10, 30}) {
        now += Seconds(seconds);
        samples.write(500);
        log.flush(1);
      }
    });
    EXPECT_DOUBLE_EQ(sink->curves["validation"].at(1), 50) << each_step;
  }
}

TEST_F(Points, RanksThatDisagreeOnThemAreTold) {
  ThreadRanks job(2);
  run(job, [](Logger& log) {
    log.meter("x", {.each_step = log.is_primary()}).write(1 + log.rank());
    log.histogram("h", 0.5, 1, true, std::vector<double>{-1.0 * log.rank(), 1});
    EXPECT_EQ(log.flush(1).result()["x"].value, 1);
  });
  EXPECT_EQ(job.warnings_with("meter x has different options"), 1);
  EXPECT_EQ(job.warnings_with("histogram h was given different bins"), 1);
  ASSERT_EQ(sink->histograms.size(), 1U);
  EXPECT_EQ(sink->histograms[0].count, 1);
  EXPECT_EQ(sink->histograms[0].edges, (std::vector<double>{0, 1}));
}

}  // namespace
}  // namespace rankmeter::testing
