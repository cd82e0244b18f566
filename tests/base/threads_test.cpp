// Waits, locks and workers.
#include <gmock/gmock.h>

#include <future>

#include "base/locks.hpp"
#include "base/wait_limit.hpp"
#include "base/worker.hpp"
#include "support/manual_clock.hpp"

namespace rankmeter::testing {
namespace {

using namespace detail;

/// How many seconds a wait for nothing lasts.
int seconds_waited(const WaitLimit& limit, ManualClock& clock) {
  int seconds = -1;
  EXPECT_FALSE(limit.wait([&](auto /*slice*/) {
    ++seconds;
    clock.pass(Seconds(1));
    return false;
  }));
  return seconds;
}

TEST(WaitLimit, AWaitIsNeverExtendedPastTwiceTheTimeout) {
  ManualClock clock;
  WaitLimit limit(Seconds(1), clock.reader());
  EXPECT_EQ(seconds_waited(limit, clock), 1);
  limit.extend(std::chrono::years(1));
  EXPECT_EQ(seconds_waited(limit, clock), 2);
  EXPECT_EQ(limit.lateness("they"),
            "they did not answer within the timeout of 1 s and another 1 s for their window");
}

TEST(WaitLimit, TheEarliestEndCounts) {
  ManualClock clock;
  WaitLimit limit(Seconds(300), clock.reader());
  limit.end_in(Seconds(5));
  limit.end_in(Seconds(9));
  EXPECT_EQ(seconds_waited(limit, clock), 5);
  EXPECT_TRUE(limit.ended());
}

TEST(LocksDeathTest, TakingThemAgainstTheOrderIsCaught) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto take = [](LockOrder first, LockOrder second) {
    Mutex outer(first);
    Mutex inner(second);
    const Lock outer_lock(outer);
    const Lock inner_lock(inner);
  };
  take(LockOrder::steps, LockOrder::leaf);
  EXPECT_DEATH(take(LockOrder::device, LockOrder::device_link), "against LockOrder");
  EXPECT_DEATH(take(LockOrder::leaf, LockOrder::leaf), "against LockOrder");
}

TEST(Worker, RunsWhatIsQueuedInOrderBeforeItStops) {
  std::string order;
  Worker worker("test");
  for (const char task : {'a', 'b', 'c'}) worker.push([&order, task] { order += task; });
  EXPECT_TRUE(worker.stop());
  worker.push([&order] { order += 'd'; });
  EXPECT_EQ(order, "abc");
}

TEST(Worker, ATaskThatHangsIsLeftBehindAtTheDeadline) {
  std::promise<void> released;
  const auto ended = std::make_shared<std::promise<void>>();
  std::future<void> end = ended->get_future();
  {
    Worker worker("test");
    worker.push([gate = released.get_future().share(), ended] {
      gate.wait();
      ended->set_value();
    });
    EXPECT_FALSE(worker.stop(steady_now()));
  }
  released.set_value();
  end.get();
}

}  // namespace
}  // namespace rankmeter::testing
