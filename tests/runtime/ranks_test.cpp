// How ranks start, raise and close together.
#include <gmock/gmock.h>

#include <barrier>
#include <cmath>

#include "support/manual_clock.hpp"
#include "support/recording_sink.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

TEST(Ranks, CloseRaisesForTheLastWindowAndForThePrimarysOwnMeters) {
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = job.open(rank, {.on_nonfinite = OnNonfinite::raise});
    log.meter("lr", {.reduce = false}).write(std::nan(""));
    EXPECT_THROW(log.close(), NonFiniteError);
    log.close();
  });
}

TEST(Ranks, OptionsThatSteerTheExchangeMustAgree) {
  ThreadRanks job(2);
  job.run([&](int rank) {
    const auto policy = rank == 0 ? OnNonfinite::warn : OnNonfinite::raise;
    EXPECT_THROW(job.open(rank, {.on_nonfinite = policy}), std::invalid_argument);
  });
  ThreadRanks other(2);
  other.run([&](int rank) {
    EXPECT_THROW(other.open(rank, {.every = 1 + rank}), std::invalid_argument);
  });
}

TEST(Ranks, AClosedOneWaitsForWindowsThatAreLongerThanTheTimeout) {
  ManualClock clock;
  ThreadRanks job(2);
  job.backends.clock.peer_timeouts = clock.reader();
  const auto sink = std::make_shared<RecordingSink>();
  std::barrier long_window(2, [&]() noexcept { clock.pass(Seconds(4.5)); });
  std::barrier together(2);
  job.run([&](int rank) {
    Logger log = job.open(rank, {.timeout = Seconds(4), .sinks = {sink}});
    long_window.arrive_and_wait();
    log.write("x", rank);
    EXPECT_FALSE(log.flush(1).result().partial);
    together.arrive_and_wait();
    if (rank == 1) {
      job.await_polls(0);  // It waits in its close.
      clock.pass(Seconds(4.5));
      job.await_polls(0);
      log.write("x", rank);
      log.flush(2);
    }
    log.close();
  });
  ASSERT_EQ(sink->reports.size(), 2U);
  EXPECT_EQ(sink->reports[1]["x"].value, 1);
}

TEST(Ranks, OneThatNeverFlushesIsGivenUpAtTheTimeoutAndNoSooner) {
  ManualClock clock;
  ThreadRanks job(2);
  job.backends.clock.peer_timeouts = clock.reader();
  std::array<std::optional<Logger>, 2> logs;
  job.run([&](int rank) { logs.at(rank) = job.open(rank, {.timeout = Seconds(300)}); });
  const Flush flush = logs[0]->flush(1);
  job.await_polls(0);
  clock.pass(Seconds(299));
  job.await_polls(0);
  EXPECT_FALSE(flush.done());
  clock.pass(Seconds(1));
  EXPECT_TRUE(flush.result().partial);
  EXPECT_EQ(job.warnings_with("did not answer within the timeout of 300 s"), 1);
  job.cut();
}

}  // namespace
}  // namespace rankmeter::testing
