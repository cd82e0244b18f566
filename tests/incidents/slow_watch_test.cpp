// The collectives that name slow ranks.
#include <gmock/gmock.h>

#include "incidents/slow_ranks.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

/// The timers "a" and "b" on threads, driven as the detectors do it.
struct WatchedJob {
  /// 0 if the rank does not time it in that window.
  std::function<double(char timer, int rank, int window)> seconds;
  int ranks = 4;
  int windows = 30;
  int outage_after = 0;
  std::function<double(int rank)> slow_ratio = [](int) { return 1.13; };

  std::vector<std::tuple<std::string, int, std::int64_t>> named{};  ///< Timer, rank and step.
  std::vector<ThreadRanks::Traffic> traffic{};                      ///< Of rank 0, in each window.

  void run() {
    ThreadRanks job(ranks);
    const detail::WaitLimit limit(Seconds(600));
    job.run([&](int rank) {
      detail::Peers peers(job.communicator(rank), limit);
      detail::SlowRankWatch watch(slow_ratio(rank));
      for (int window = 1; window <= windows; ++window) {
        const bool compare = peers.all_reduce({.sums = {watch.suspects() ? 1.0 : 0.0}}).sums[0] > 0;
        job.take_traffic(rank);
        const auto found = watch.examine(figures(rank, window), window, compare, peers);
        if (window == outage_after) watch.forget();
        if (rank != 0) continue;
        traffic.push_back(job.take_traffic(rank));
        for (const SlowRank& slow : found) named.emplace_back(slow.meter, slow.rank, slow.step);
      }
    });
  }

  [[nodiscard]] std::vector<detail::TimerFigures> figures(int own, int window) const {
    std::vector<detail::TimerFigures> timers;
    for (const char name : {'a', 'b'}) {
      detail::TimerFigures timer{.meter = {name}};
      for (int rank = 0; rank < ranks; ++rank) {
        const double time = seconds(name, rank, window);
        if (time == 0) continue;
        if (rank == own) timer.own_seconds = time;
        timer.total_seconds += time;
        ++timer.ranks;
      }
      if (timer.ranks > 1) timers.push_back(timer);
    }
    return timers;
  }
};

TEST(SlowWatch, EachRankIsNamedOnceForEachTimerAlsoAcrossAnOutage) {
  WatchedJob job{.seconds =
                     [](char timer, int rank, int window) {
                       return window >= 4 && (rank == 3 || (rank == 1 && timer == 'b')) ? 1.2 : 1;
                     },
                 .outage_after = 15};
  job.run();
  EXPECT_THAT(job.named,
              ElementsAre(FieldsAre("b", 1, 4), FieldsAre("a", 3, 4), FieldsAre("b", 3, 4)));
  EXPECT_EQ(job.traffic.back().collectives, 0);
}

TEST(SlowWatch, WindowsBeforeAnOutageDoNotCount) {
  WatchedJob job{
      .seconds = [](char, int rank, int window) { return rank == 3 && window < 9 ? 1.2 : 1; },
      .outage_after = 4};
  job.run();
  EXPECT_THAT(job.named, IsEmpty());
}

TEST(SlowWatch, ATimerThatOnlySomeRanksOrWindowsHaveIsWatchedToo) {
  WatchedJob job{.seconds = [](char timer, int rank, int window) {
    if (timer == 'a' ? rank == 0 : window % 5 != 0) return 0.0;
    return rank == 2 ? 1.2 : 1.0;
  }};
  job.run();
  EXPECT_THAT(job.named, ElementsAre(FieldsAre("a", 2, 1), FieldsAre("b", 2, 5)));
}

TEST(SlowWatch, AComparisonThatNamesNobodyTakesTheSameBytesInAnyJob) {
  std::vector<std::vector<ThreadRanks::Traffic>> traffic;
  for (const int ranks : {4, 16}) {
    WatchedJob job{.seconds = [](char, int rank, int) { return rank == 1 ? 1.1 : 1; },
                   .ranks = ranks,
                   .windows = 5};
    job.run();
    EXPECT_EQ(job.traffic[3].collectives, 0);
    EXPECT_EQ(job.traffic[4].collectives, 5);
    traffic.push_back(job.traffic);
  }
  EXPECT_EQ(traffic[0], traffic[1]);
}

TEST(SlowWatch, InfinityTurnsItOffAlsoOnSomeRanksAlone) {
  for (const int ranks_off : {1, 4}) {
    WatchedJob job{
        .seconds = [](char timer, int rank, int) { return rank == 3 && timer == 'a' ? 9 : 1; },
        .slow_ratio = [&](int rank) { return rank < ranks_off ? detail::infinity : 1.13; }};
    job.run();
    EXPECT_EQ(job.named.size(), ranks_off == 4 ? 0 : 1);
  }
}

}  // namespace
}  // namespace rankmeter::testing
