// Ranks that are late for longer than the timeout, which passes only when a test says so.
#include <gmock/gmock.h>

#include <barrier>
#include <cmath>
#include <latch>

#include "outages/reunion.hpp"
#include "runtime/per_meter_logging.hpp"
#include "support/curve_sink.hpp"
#include "support/live_sink.hpp"
#include "support/manual_clock.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class LateRanks : public ::testing::Test {
 protected:
  static constexpr int size = 3;
  static constexpr Seconds timeout{100};

  LateRanks() { job.backends.clock.peer_timeouts = clock.reader(); }

  Logger open(int rank, OnNonfinite policy = OnNonfinite::warn) {
    return job.open(rank, {.timeout = timeout, .on_nonfinite = policy, .sinks = {sink}});
  }

  static Flush train(Logger& log, std::int64_t step) {
    log.write("rank", log.rank());
    log.meter("tokens", {.kind = Kind::sum}).write(100);
    return log.flush(step);
  }

  /// For the late rank: returns when the others have given it up.
  void be_late(int rank) {
    const std::ptrdiff_t before = job.warnings_with("lost contact");
    for (int other = 0; other < size; ++other) {
      if (other != rank) job.await_polls(other);
    }
    clock.pass(2.5 * timeout);
    until([&] { return job.warnings_with("lost contact") == before + size - 1; });
  }

  /// Collective, as is a trainer's all-reduce. Whether it holds on every rank.
  bool on_all(bool holds) {
    if (!holds) ++dissent;
    together.arrive_and_wait();
    const bool all = dissent == 0;
    together.arrive_and_wait();
    dissent = 0;
    together.arrive_and_wait();
    return all;
  }

  /// Collective. Trains until a report is whole on every rank, and returns it.
  Report train_until_whole(Logger& log, std::int64_t& step) {
    while (true) {
      Report report = train(log, ++step).result();
      if (on_all(!report.partial)) return report;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

  void expect_every_rank_to_return_from_being_late() {
    job.run([&](int rank) {
      Logger log = open(rank);
      std::int64_t step = 0;
      for (const int late : {2, 0, 2}) {
        together.arrive_and_wait();
        if (rank == late) be_late(rank);
        const Report missed = train(log, ++step).result();
        if (rank != late) {
          EXPECT_TRUE(missed.partial);
          EXPECT_EQ(missed["tokens"].value, 100);
        }
        together.arrive_and_wait();
        const Report report = train_until_whole(log, step);
        EXPECT_EQ(report["rank"].value, 1);
        EXPECT_EQ(report["tokens"].value, 300);
        EXPECT_TRUE(log.health().connected);
      }
      log.close();
      EXPECT_TRUE(rank != 2 || log.health().dropped >= 4);
    });
    std::vector<std::pair<std::string, std::vector<int>>> told;
    for (const Incident& one : sink->incidents()) told.emplace_back(one.kind, one.ranks);
    EXPECT_EQ(told, (decltype(told){{"lost", {2}},
                                    {"rejoined", {2}},
                                    {"lost", {0}},
                                    {"rejoined", {0}},
                                    {"lost", {2}},
                                    {"rejoined", {2}}}));
    for (const Report& report : sink->reports()) {
      EXPECT_EQ(report["tokens"].value, report.partial ? 100 : 300);
    }
  }

  ManualClock clock;
  ThreadRanks job{size};
  std::shared_ptr<LiveSink> sink = std::make_shared<LiveSink>();
  std::barrier<> together{size};
  std::atomic<int> dissent = 0;
};

TEST_F(LateRanks, AreCountedAgainAnyNumberOfTimesAndSoIsThePrimary) {
  expect_every_rank_to_return_from_being_late();
}

TEST_F(LateRanks, AreCountedAgainWithoutBackgroundThreads) {
  job.threaded = false;
  expect_every_rank_to_return_from_being_late();
}

TEST_F(LateRanks, AllRaiseAtOneStepForTheNanOfAPartialWindow) {
  std::array<std::int64_t, size> raised_at{};
  job.run([&](int rank) {
    Logger log = open(rank, OnNonfinite::raise);
    if (rank == 2) be_late(rank);
    std::int64_t& step = raised_at.at(rank);
    try {
      while (true) {
        log.write("loss", rank == 1 && step == 0 ? NAN : 1);
        const Flush flush = log.flush(++step);
        if (step == 1 && rank != 0) {
          EXPECT_TRUE(flush.result().partial);
        }
        together.arrive_and_wait();
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
    } catch (const NonFiniteError& error) {
      EXPECT_EQ(std::pair(error.alerts().at(0).step, error.alerts().at(0).rank), std::pair(1L, 1));
    }
    log.close();
  });
  EXPECT_THAT(raised_at, Each(raised_at[0]));
  ASSERT_EQ(sink->alerts().size(), 1U);
}

TEST_F(LateRanks, TheNanOfOneIsAlertedOnceWithItsNote) {
  job.run([&](int rank) {
    Logger log = open(rank);
    if (rank == 2) be_late(rank);
    log.note("shard " + std::to_string(rank));
    log.write("loss", rank == 2 ? NAN : 1);
    std::int64_t step = 0;
    train_until_whole(log, step);
    log.close();
  });
  ASSERT_EQ(sink->alerts().size(), 1U);
  const Alert alert = sink->alerts()[0];
  EXPECT_EQ(std::tie(alert.meter, alert.step, alert.rank, alert.note),
            std::tuple("loss", 1, 2, "shard 2"));
}

TEST_F(LateRanks, APrimaryThatEvaluatesPastTheTimeoutKeepsTheOthersLastWindow) {
  std::latch closed(size - 1);
  job.run([&](int rank) {
    Logger log = open(rank);
    (void)train(log, 1).result();
    together.arrive_and_wait();
    log.write("rank", rank);
    log.histogram("shards", rank, 2);
    log.step(2);
    if (rank == 0) {
      be_late(rank);
      closed.wait();
      log.write("accuracy", 0.5);
    }
    log.close();
    if (rank != 0) closed.count_down();
    EXPECT_EQ(log.health().dropped, 0);
  });
  EXPECT_THAT(sink->incidents(), ElementsAre());
  const Report last = sink->reports().at(1);
  EXPECT_FALSE(last.partial);
  EXPECT_EQ(
      std::tuple(last.step, last["rank"].value, last["rank"].max_rank, last["accuracy"].value),
      std::tuple(2, 1, 2, 0.5));
}

TEST_F(LateRanks, APrimaryFarBehindRanksThatDidNotWaitLosesNoneOfTheirValues) {
  std::latch ran_ahead(size - 1);
  job.run([&](int rank) {
    Logger log = open(rank);
    if (rank == 0) {
      be_late(rank);
      ran_ahead.wait();
    }
    std::int64_t step = 0;
    while (step < 300) (void)train(log, ++step).result();
    if (rank != 0) ran_ahead.count_down();
    train_until_whole(log, step);
    log.close();
  });
  for (const Report& report : sink->reports()) EXPECT_EQ(report["tokens"].value, 300);
  EXPECT_GT(sink->reports().size(), 300U);
}

TEST_F(LateRanks, ALatePrimaryGetsTheOthersPointsAndBinsByMail) {
  const auto drawn = std::make_shared<CurveSink>();
  std::latch ran_ahead(size - 1);
  job.run([&](int rank) {
    Logger log = job.open(rank, {.timeout = timeout, .sinks = {drawn}});
    if (rank == 0) {
      be_late(rank);
      ran_ahead.wait();
    }
    const Meter tokens = log.meter("each", {.kind = Kind::sum, .each_step = true});
    std::int64_t step = 0;
    while (step < 3) {
      tokens.write(static_cast<double>(++step));
      log.step(step);
    }
    log.histogram("experts", rank, step, true, std::array{0.0, 1.0, 2.0, 3.0});
    (void)log.flush(step).result();
    if (rank != 0) ran_ahead.count_down();
    train_until_whole(log, step);
    log.close();
  });
  EXPECT_EQ(drawn->curves["each"], (Curve{{1, 3}, {2, 6}, {3, 9}}));
  ASSERT_EQ(drawn->histograms.size(), 1U);
  EXPECT_THAT(drawn->histograms[0].counts, ElementsAre(1, 1, 1));
}

TEST_F(LateRanks, OneThatCatchesUpFindsNoSpikeThatTheOthersDoNot) {
  std::latch ran_ahead(size - 1);
  job.run([&](int rank) {
    Logger log = open(rank);
    const Meter loss = log.meter("loss", {.spike = 6});
    std::int64_t step = 0;
    const auto window = [&](double value, int steps) {
      for (int i = 0; i < steps; ++i) {
        loss.write(value);
        log.step(++step);
      }
      return log.flush(step).result();
    };
    if (rank == 2) {
      be_late(rank);
      ran_ahead.wait();
    }
    for (int i = 0; i < 5; ++i) {
      window(2, 20);
      if (rank != 2 || i > 0) continue;
      job.await_polls(0);
      job.await_polls(1);
      until([&] { return job.epoch_of(rank) == 1; });  // Or it might run past the others, alone.
    }
    if (rank != 2) {
      ran_ahead.count_down();
      until([&] { return job.epoch_of(rank) == 1; });
    }
    EXPECT_FALSE(window(9, 1).partial);
    EXPECT_FALSE(window(2, 1).partial);
    log.close();
  });
  EXPECT_THAT(sink->incidents("spike"), ElementsAre());
}

TEST_F(LateRanks, OneThatCatchesUpIsWaitedForPastTheTimeout) {
  std::latch ran_ahead(size - 1);
  job.run([&](int rank) {
    Logger log = open(rank);
    std::int64_t step = 0;
    if (rank != 2) {
      while (step < 10) (void)train(log, ++step).result();
      ran_ahead.count_down();
      until([&] { return job.epoch_of(rank) == 1; });
    } else {
      be_late(rank);
      ran_ahead.wait();
      (void)train(log, ++step).result();
      job.await_polls(0);
      job.await_polls(1);
      while (step < 10) {
        std::this_thread::sleep_for(std::chrono::milliseconds(250));
        (void)train(log, ++step).result();
        clock.pass(timeout / 8);
      }
    }
    EXPECT_EQ(train(log, 11).result()["tokens"].value, 300);
    log.close();
  });
}

TEST_F(LateRanks, OneThatComesBackOnlyToCloseAddsNoOldValueToALaterWindow) {
  std::latch ran_ahead(size - 1);
  std::latch closed(1);
  job.run([&](int rank) {
    Logger log = open(rank);
    if (rank == 2) {
      log.write("old", 1);
      be_late(rank);
      ran_ahead.wait();
    } else {
      for (const int step : {1, 2}) (void)train(log, step).result();
      ran_ahead.count_down();
      until([&] { return job.epoch_of(rank) == 1 || closed.try_wait(); });
      (void)train(log, 3).result();
    }
    log.close();
    if (rank != 2) return;
    closed.count_down();
    EXPECT_EQ(log.health().dropped, 1);
  });
  for (const Report& report : sink->reports()) EXPECT_FALSE(report.contains("old"));
}

TEST_F(LateRanks, OneThatIsLateForTheVeryFirstFlushOfAMeterIsCountedToo) {
  job.run([&](int rank) {
    Logger log = detail::PerMeterLogging::open({.every = 0, .timeout = timeout},
                                               job.communicator(rank), job.backends);
    const Meter meter = log.meter("rank");
    if (rank == 0) be_late(rank);
    Report report;
    std::int64_t step = 0;
    do {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      meter.write(rank);
      report = detail::PerMeterLogging::flush(meter, ++step, std::nullopt).result();
    } while (!on_all(!report.partial));
    EXPECT_EQ(report["rank"].value, 1);
    log.close();
  });
}

TEST_F(LateRanks, ADeadOneIsNamedAndHoldsNobodyUp) {
  job.run([&](int rank) {
    Logger log = open(rank);
    together.arrive_and_wait();
    if (rank == 1) {
      job.set_link(rank, ThreadRanks::Link::broken);
      be_late(rank);
      return;
    }
    for (std::int64_t step = 1; step <= 1000; ++step) train(log, step);
    EXPECT_THAT(sink->await("lost").ranks, ElementsAre(1));
    log.close();
  });
  EXPECT_THAT(sink->await("lost").message, HasSubstr("within the timeout of 100 s"));
  EXPECT_EQ(sink->reports().size(), 1000U);
}

TEST(DeadRanks, AreNamedAndNotThoseThatLeaveBecauseOfThem) {
  detail::Post post(0, true);
  detail::Reunion reunion(post, 2);
  post.send(detail::Topic::absence, detail::Absence{.role = detail::Role::leaving, .broke = true});
  post.announce([](detail::Bulletin& bulletin) { bulletin.alone_until = 1; });
  reunion.update();
  const detail::OutageNews lost = reunion.take_news(true).at(0);
  EXPECT_THAT(lost.ranks, ElementsAre(1));
  EXPECT_FALSE(lost.left);
}

TEST(HealthyRanks, PostNoLetter) {
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = job.open(rank, {.every = 1});
    for (std::int64_t step = 1; step <= 20; ++step) {
      log.note("a note");
      log.timer("time").stop();
      log.step(step);
    }
    log.close();
  });
  EXPECT_EQ(job.take_traffic(1).letters, 0U);
}

}  // namespace
}  // namespace rankmeter::testing
