#include <gmock/gmock.h>

#include <cmath>

#include "support/one_process.hpp"

namespace rankmeter::testing {
namespace {

TEST_F(OneProcess, AnAlertReadsAsDocumented) {
  const Alert alert{"train/loss", 1207, 5, "node12", 3, 0, 1, 64};
  EXPECT_EQ(
      alert.message(),
      "meter train/loss contained a nan or inf: first at step 1207 on rank 5 (node12); 3 NaN, "
      "0 Inf, on 1 of 64 ranks");
}

TEST_F(OneProcess, AnAlertKeepsAStepAsLargeAsATokenCount) {
  constexpr std::int64_t tokens = 15'000'000'000'001;
  log.write("x", HUGE_VAL);
  log.step(tokens);
  EXPECT_EQ(log.flush(2 * tokens).result().alerts.at(0).step, tokens);
}

TEST(Origins, TheEarliestStepComesBeforeTheLowestRank) {
  ThreadRanks job(3);
  job.run([&](int rank) {
    Logger log = job.open(rank);
    for (int step = 1; step <= 3; ++step) {
      log.write("effect", step == 3 ? std::nan("") : 1);
      log.write("source", step >= (rank == 0 ? 3 : 2) ? HUGE_VAL : 1);
      log.step(step);
    }
    std::vector<std::tuple<std::string, std::int64_t, int, int>> found;
    for (const Alert& alert : log.flush(3).result().alerts) {
      found.emplace_back(alert.meter, alert.step, alert.rank, alert.ranks_affected);
    }
    EXPECT_THAT(found, ::testing::ElementsAre(std::tuple("source", 2, 1, 3),
                                              std::tuple("effect", 3, 0, 3)));
    log.close();
  });
}

TEST(Origins, ACauseStaysFirstAfterItHasSpreadToEveryRank) {
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = job.open(rank);
    for (int step = 1; step <= 2; ++step) {
      log.write("loss", rank == 1 || step == 2 ? std::nan("") : 1);
      log.write("gradient", std::nan(""));
      log.step(step);
    }
    std::vector<std::pair<std::string, int>> found;
    for (const Alert& alert : log.flush(2).result().alerts) {
      found.emplace_back(alert.meter, alert.rank);
    }
    EXPECT_THAT(found, ::testing::ElementsAre(std::pair("loss", 1), std::pair("gradient", 0)));
    log.close();
  });
}

}  // namespace
}  // namespace rankmeter::testing
