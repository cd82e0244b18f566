// Who is named as slow, on seeded simulations of a timer of 10 ms.
#include <gmock/gmock.h>

#include "incidents/pace_simulation.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Key;
using Outcome = PaceSimulation::Outcome;

/// Each rank's time is 10 ms times `factor(rank, window)`, with that much Gaussian jitter.
Outcome run(const PaceSimulation& job, double jitter, const std::function<double(int, int)>& factor,
            unsigned seed = 1) {
  Jitter random(seed);
  return job.run([&](int rank, int window) {
    return 0.01 * factor(rank, window) * (1 + jitter * random.gaussian());
  });
}

double even(int /*rank*/, int /*window*/) { return 1; }

TEST(Pace, SixtyFourRanksWithJitterNameNobodyInTenThousandWindows) {
  const Outcome outcome = run({.ranks = 64, .windows = 10'000}, 0.05, even);
  EXPECT_THAT(outcome.named, IsEmpty());
  EXPECT_LT(outcome.comparisons, 200);
}

TEST(Pace, NeitherDoAFewRanks) {
  for (const int ranks : {2, 3, 4}) {
    const Outcome outcome = run({.ranks = ranks, .windows = 10'000}, 0.05, even);
    EXPECT_THAT(outcome.named, IsEmpty()) << ranks;
    EXPECT_LT(outcome.comparisons, 800) << ranks;
  }
}

TEST(Pace, SteadyRanksNeverCompare) {
  EXPECT_EQ(run({.ranks = 64, .windows = 500}, 0.01, even).comparisons, 0);
}

TEST(Pace, UpToHalfOfTheRanksThatAreTwentyPercentSlowAreNamedInFiveWindows) {
  for (const auto& [ranks, slow] : {std::pair(2, 1), {3, 1}, {4, 1}, {4, 2}, {64, 1}, {64, 32}}) {
    for (const int first : {1, 2, 20}) {
      const Outcome outcome =
          run({.ranks = ranks, .windows = first + 4}, 0.01,
              [&](int rank, int window) { return rank < slow && window >= first ? 1.2 : 1; });
      ASSERT_EQ(outcome.named.size(), slow) << ranks << " ranks, from " << first;
      for (const auto& [rank, naming] : outcome.named) {
        EXPECT_LT(rank, slow);
        EXPECT_EQ(naming.slow.step, first);
        EXPECT_NEAR(naming.slow.ratio, 1.2, 0.03);
        EXPECT_NEAR(naming.slow.seconds, 0.012, 0.0003);
      }
    }
  }
}

TEST(Pace, JitterRarelyDelaysThat) {
  for (const int slow : {1, 8, 32}) {
    int in_time = 0;
    const int seeds = std::max(10, 50 / slow);
    for (int seed = 0; seed < seeds; ++seed) {
      const Outcome outcome = run(
          {.ranks = 64, .windows = 20}, 0.05,
          [&](int rank, int window) { return rank < slow && window > 10 ? 1.2 : 1; }, seed);
      ASSERT_EQ(outcome.named.size(), slow);
      EXPECT_EQ(outcome.named.rbegin()->first, slow - 1);
      for (const auto& [rank, naming] : outcome.named) in_time += naming.window <= 15 ? 1 : 0;
    }
    EXPECT_GE(in_time, 0.96 * seeds * slow) << slow;
  }
}

TEST(Pace, AmongFewRanksJitterMayDelayItButNotPreventIt) {
  for (const int ranks : {2, 3, 4}) {
    for (unsigned seed = 0; seed < 30; ++seed) {
      const auto factor = [](int rank, int window) { return rank == 1 && window > 30 ? 1.2 : 1; };
      EXPECT_THAT(run({.ranks = ranks, .windows = 50}, 0.05, factor, seed).named,
                  ElementsAre(Key(1)));
    }
  }
}

TEST(Pace, TwiceAsSlowIsNamedInThreeWindows) {
  for (const auto& [ranks, slow] : {std::pair(2, 1), {4, 2}, {64, 1}, {64, 32}}) {
    const auto factor = [&](int rank, int window) { return rank < slow && window > 20 ? 2 : 1; };
    EXPECT_EQ(run({.ranks = ranks, .windows = 23}, 0.05, factor).named.size(), slow) << ranks;
  }
}

TEST(Pace, AVerySlowRankHidesNoOther) {
  for (const int ranks : {3, 4, 64}) {
    for (const int first : {10, 50}) {
      const Outcome outcome =
          run({.ranks = ranks, .windows = first + 4}, 0.01, [&](int rank, int window) {
            if (rank == 0) return window >= 10 ? 9.0 : 1.0;
            return rank == 1 && window >= first ? 1.2 : 1.0;
          });
      ASSERT_THAT(outcome.named, ElementsAre(Key(0), Key(1))) << ranks << " ranks, from " << first;
      EXPECT_EQ(outcome.named.at(1).slow.step, first);
      EXPECT_NEAR(outcome.named.at(1).slow.ratio, 1.2, 0.03);
    }
  }
}

TEST(Pace, NorDoesANamedOneThatGetsSlowerStill) {
  const Outcome outcome = run({.ranks = 4, .windows = 54}, 0.01, [](int rank, int window) {
    if (rank == 0) return window >= 30 ? 20.0 : 2.0;
    return rank == 1 && window >= 50 ? 1.2 : 1.0;
  });
  EXPECT_THAT(outcome.named, ElementsAre(Key(0), Key(1)));
}

TEST(Pace, OneFastRankMakesNobodySlow) {
  for (const int ranks : {3, 4, 8}) {
    const Outcome outcome = run({.ranks = ranks, .windows = 1000}, 0.02,
                                [](int rank, int) { return rank == 0 ? 0.1 : 1; });
    EXPECT_THAT(outcome.named, IsEmpty());
    EXPECT_LT(outcome.comparisons, 10);
  }
}

TEST(Pace, SpikesAndAVeryNoisyTimerNameNobody) {
  for (const PaceSimulation& job : {PaceSimulation{4, 2000}, PaceSimulation{64, 250}}) {
    Jitter random(2);
    const auto named = [&](double jitter, const std::function<double(int, int)>& factor) {
      return run(job, jitter, factor).named.size();
    };
    EXPECT_EQ(named(0.05, [](int rank, int window) { return rank == 0 && window % 5 < 2 ? 9 : 1; }),
              0);
    EXPECT_EQ(named(0, [&](int, int) { return std::exp(0.3 * random.heavy_tailed()); }), 0);
    EXPECT_EQ(named(0.02, [&](int rank,
                              int) { return rank == 0 ? std::exp(0.3 * random.gaussian()) : 1; }),
              0);
    EXPECT_EQ(named(0.02,
                    [&](int, int window) {
                      return window > 200 ? std::exp(0.3 * random.gaussian()) : 1;
                    }),
              0);
  }
}

TEST(Pace, ATinyLagIsNotWorthAComparison) {
  const auto factor = [](int rank, int) { return rank == 0 ? 0.009 : 0.001; };
  EXPECT_EQ(run({.ranks = 4, .windows = 50}, 0, factor).comparisons, 0);
}

TEST(Pace, ARankThatIsNamedOrAlwaysClearedStopsAsking) {
  for (const double factor : {1.1, 1.5}) {
    const Outcome outcome = run({.ranks = 8, .windows = 1000}, 0.01,
                                [&](int rank, int) { return rank == 0 ? factor : 1; });
    EXPECT_EQ(outcome.named.size(), factor > 1.13 ? 1 : 0);
    EXPECT_LT(outcome.comparisons, 25);
  }
}

TEST(Pace, ButOneThatWasAlwaysClearedIsNamedWhenItGetsSlower) {
  const Outcome outcome = run({.ranks = 8, .windows = 504}, 0.01, [](int rank, int window) {
    if (rank != 0) return 1.0;
    return window >= 500 ? 1.2 : 1.1;
  });
  EXPECT_THAT(outcome.named, ElementsAre(Key(0)));
}

TEST(Pace, TheRatioIsTheThreshold) {
  for (const double ratio : {1.05, 1.5, 3.0}) {
    const auto factor = [&](int rank, int) {
      return rank < 2 ? ratio * (rank == 0 ? 0.98 : 1.02) : 1;
    };
    EXPECT_THAT(run({.ranks = 8, .windows = 20, .slow_ratio = ratio}, 0, factor).named,
                ElementsAre(Key(1)));
  }
}

TEST(Pace, ALateComparisonStillFindsTheFirstSlowWindow) {
  const Outcome outcome =
      run({.ranks = 4, .windows = 28, .delay = 4}, 0.01,
          [](int rank, int window) { return rank == 2 && window >= 20 ? 1.2 : 1; });
  ASSERT_THAT(outcome.named, ElementsAre(Key(2)));
  EXPECT_EQ(outcome.named.at(2).slow.step, 20);
}

}  // namespace
}  // namespace rankmeter::testing
