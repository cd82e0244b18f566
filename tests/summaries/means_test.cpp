#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "summaries/alert_pacer.hpp"
#include "summaries/mean_table.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::detail {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;
using Points = std::vector<std::pair<std::int64_t, double>>;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double inf = std::numeric_limits<double>::infinity();

SteadyTime at(double seconds) { return after(Seconds(seconds), SteadyTime()); }

class Means : public ::testing::Test {
 protected:
  void add(int rank, std::int64_t step, double value, double seconds = 0, int flushes = 0) {
    table.add({.tag = "x", .step = step}, Tally({.value = value}, rank, flushes), at(seconds));
  }
  Points take(double seconds = 0, double flushes = 0) {
    const MeanTable::Settled settled = table.take(flushes, at(seconds));
    alerts.insert(alerts.end(), settled.alerts.begin(), settled.alerts.end());
    Points points;
    for (const ScalarPoint& point : settled.points) points.emplace_back(point.step, point.value);
    return points;
  }

  MeanTable table{3, Seconds(30)};
  std::vector<Alert> alerts;
};

TEST_F(Means, APointWaitsForEveryRankAndIsWrittenOnce) {
  add(0, 1, 1);
  add(2, 1, 2);
  EXPECT_THAT(take(29), IsEmpty());
  add(1, 1, 6, 29);
  EXPECT_THAT(take(29), ElementsAre(Pair(1, 3)));
  EXPECT_THAT(take(100), IsEmpty());
}

TEST_F(Means, ALateValueCorrectsAPointThatWasWrittenWithoutIt) {
  add(0, 1, 1);
  EXPECT_THAT(take(30), ElementsAre(Pair(1, 1)));
  add(1, 1, 2, 40);
  add(2, 1, 6, 40);
  EXPECT_THAT(take(40), ElementsAre(Pair(1, 3)));
}

TEST_F(Means, AFlushOfAllRanksSettlesOnlyWhatCameBeforeIt) {
  add(0, 1, 1);
  add(1, 2, 5, 0, /*flushes=*/1);
  EXPECT_THAT(take(0, /*flushes=*/1), ElementsAre(Pair(1, 1)));
}

TEST_F(Means, AWholePointWaitsForTheEarlierOnesOfItsCurveAlone) {
  add(0, 1, 1);
  for (int rank = 0; rank < 3; ++rank) {
    add(rank, 2, 5);
    table.add({.tag = "y", .step = 9}, Tally({.value = 7}, rank, 0), at(0));
  }
  EXPECT_THAT(take(), ElementsAre(Pair(9, 7)));
  EXPECT_THAT(take(30), ElementsAre(Pair(1, 1), Pair(2, 5)));
}

TEST_F(Means, ANanIsAlertedOnceAndDoesNotWaitForItsPoint) {
  add(2, 1, nan);
  add(1, 1, inf, 1);
  EXPECT_THAT(take(2), IsEmpty());
  ASSERT_EQ(alerts.size(), 1);
  EXPECT_EQ(std::tie(alerts[0].rank, alerts[0].nan_count, alerts[0].inf_count),
            std::tuple(1, 1, 1));
  add(0, 1, 4, 3);
  EXPECT_THAT(take(3), ElementsAre(Pair(1, 4)));
  EXPECT_EQ(alerts.size(), 1);
}

TEST_F(Means, WithNoFiniteValueAPointIsTheirSum) {
  for (int rank = 0; rank < 3; ++rank) {
    add(rank, 1, -inf);
    add(rank, 2, rank == 0 ? -inf : inf);
  }
  EXPECT_THAT(take(), ElementsAre(Pair(1, -inf), Pair(2, ::testing::IsNan())));
}

TEST(Tallies, RanksWithKeysOfTheirOwnMergeThemAll) {
  constexpr int size = 7;  // More than the broadcasts settle.
  testing::ThreadRanks ranks(size);
  ranks.run([&](int rank) {
    const WaitLimit limit(Seconds(300));
    Peers peers(ranks.communicator(rank), limit);
    const Tally tally({.value = static_cast<double>(rank)}, rank, 0);
    const Tallies all =
        merge_over_ranks(peers, {{{.tag = "all"}, tally}, {{.tag = "own", .step = rank}, tally}});
    EXPECT_EQ(all.size(), size + 1);
    for (const auto& [key, merged] : all) {
      EXPECT_EQ(merged.point(key).value, key.tag == "all" ? 3 : key.step);
    }
  });
}

TEST(Tallies, ManyPointsTakeFourAllReduces) {
  testing::ThreadRanks ranks(3);
  ranks.run([&](int rank) {
    const WaitLimit limit(Seconds(300));
    Peers peers(ranks.communicator(rank), limit);
    Tallies own;
    for (int step = 0; step < 500; ++step) own[{.tag = "x", .step = step}] = Tally({}, rank, 0);
    EXPECT_EQ(merge_over_ranks(peers, own).size(), 500);
    EXPECT_EQ(ranks.take_traffic(rank).collectives, 4);
  });
}

TEST(AlertPacer, JoinsANamesAlertsAfterItsTenthAndTellsThemOnceAMinute) {
  AlertPacer pacer;
  for (int step = 0; step < 25; ++step)
    pacer.add({.meter = "x", .step = step, .nan_count = 1}, at(0));
  pacer.add({.meter = "y"}, at(0));
  EXPECT_EQ(pacer.take(at(59)).size(), 11);
  const std::vector<Alert> joined = pacer.take(at(60));
  ASSERT_EQ(joined.size(), 1);
  EXPECT_EQ(std::tie(joined[0].step, joined[0].nan_count), std::tuple(10, 15));
  pacer.add({.meter = "x"}, at(61));
  EXPECT_THAT(pacer.take(at(119)), IsEmpty());
  EXPECT_EQ(pacer.take(never).size(), 1);
}

}  // namespace
}  // namespace rankmeter::detail
