#include <gmock/gmock.h>

#include "support/recording_sink.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

/// The slow ranks that are named when rank r's timer takes `seconds(r, step)`.
std::vector<SlowRank> slow_ranks_with(const std::function<double(int, int)>& seconds) {
  thread_local Seconds now{};
  ThreadRanks job(4);
  job.backends.clock.steady = [] { return now; };
  const auto sink = std::make_shared<RecordingSink>();
  job.run([&](int rank) {
    Logger log = job.open(rank, {.every = 1, .sinks = {sink}});
    for (int step = 1; step <= 30; ++step) {
      {
        const Timer timer = log.timer("data");
        now += Seconds(seconds(rank, step));
      }
      log.write("not_a_timer", rank == 1 ? 100 : 1);
      log.step(step);
    }
    log.close();
  });
  return sink->slow_ranks;
}

TEST(SlowRanks, OneThatStaysSlowIsNamedOnce) {
  const auto named =
      slow_ranks_with([](int rank, int step) { return rank == 3 && step >= 5 ? 9 : 1; });
  ASSERT_EQ(named.size(), 1U);
  EXPECT_EQ(std::tie(named[0].meter, named[0].rank, named[0].step), std::tuple("data", 3, 5));
  EXPECT_EQ(named[0].ratio, 9);
  EXPECT_FALSE(named[0].host.empty());
}

TEST(SlowRanks, JitterSpikesAndTinyLagsAreNot) {
  EXPECT_TRUE(
      slow_ranks_with([](int rank, int step) { return 1 + 0.1 * ((rank + step) % 7); }).empty());
  EXPECT_TRUE(slow_ranks_with([](int rank, int step) {
                return rank == 0 && step % 5 < 2 ? 9 : 1;
              }).empty());
  EXPECT_TRUE(slow_ranks_with([](int rank, int) { return rank == 2 ? 9e-5 : 1e-5; }).empty());
}

}  // namespace
}  // namespace rankmeter::testing
