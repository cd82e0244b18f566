// Ranks that stand still, on a clock that moves only when a test says so.
#include <gmock/gmock.h>

#include "base/process.hpp"
#include "support/live_sink.hpp"
#include "support/manual_clock.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The test's own thread drives all the ranks, since only making and closing them waits.
class Stalls : public ::testing::Test {
 protected:
  void open(int size, Options options = {}) {
    job.emplace(size);
    job->backends.clock.stalls = clock.reader();
    options.sinks = {sink};
    logs.resize(static_cast<std::size_t>(size));
    job->run([&](int rank) { logs.at(rank) = job->open(rank, options); });
    all_step();
  }
  void TearDown() override { close(); }
  void close() {
    job->run([&](int rank) { logs.at(rank)->close(); });
  }

  void all_step() {
    ++step;
    for (auto& log : logs) {
      for (const char* name : {"data", "forward", "backward"}) log->timer(name).stop();
      log->step(step);
    }
  }
  /// Each rank has looked at its clock before the time passes, and after.
  void pass(double seconds) {
    let_them_look();
    clock.pass(Seconds(seconds));
    let_them_look();
  }
  void let_them_look() {
    auto before = clock.reads_by_thread();
    const auto has_looked = [&](const auto& now) { return now.second >= before[now.first] + 4; };
    until([&] {
      return std::ranges::count_if(clock.reads_by_thread(), has_looked) == std::ssize(logs);
    });
  }
  /// For a verdict that must not come. It cannot come too late for the test, only too early.
  void expect_no_more_than(std::size_t stalls) {
    for (int i = 0; i < 2; ++i) let_them_look();
    EXPECT_EQ(sink->incidents("stall").size(), stalls);
  }

  ManualClock clock;
  std::optional<ThreadRanks> job;
  std::vector<std::optional<Logger>> logs;
  std::shared_ptr<LiveSink> sink = std::make_shared<LiveSink>();
  std::int64_t step = 0;
  const std::string host = detail::host_name();
};

TEST_F(Stalls, TheRankThatDiffersIsNamedAndRecoveryFollows) {
  open(4);
  logs[2]->note("shard-7");
  {
    std::vector<Timer> timers;
    for (int rank = 0; rank < 4; ++rank) {
      timers.push_back(logs[rank]->timer("step"));
      timers.push_back(logs[rank]->timer(rank == 2 ? "data" : "backward"));
    }
    pass(119);
    expect_no_more_than(0);
    pass(1);
    const Incident stall = sink->await("stall");
    EXPECT_EQ(stall.message,
              "no step for 120 s: rank 2 (" + host +
                  ") is in data at step 2; the other 3 are in backward; note: shard-7");
    EXPECT_EQ(std::tie(stall.step, stall.host, stall.name, stall.note),
              std::tuple(2, host, "data", "shard-7"));
    EXPECT_THAT(stall.ranks, ElementsAre(2));
    pass(1000);
  }
  all_step();
  EXPECT_THAT(sink->await("recovered").ranks, ElementsAre(2));
  EXPECT_EQ(sink->incidents().size(), 2U);
}

TEST_F(Stalls, OnATieTheRankThatIsBehindInTheUsualOrderIsNamed) {
  open(2);
  const Timer ahead = logs[0]->timer("backward");
  const Timer behind = logs[1]->timer("forward");
  pass(120);
  EXPECT_THAT(sink->await("stall").ranks, ElementsAre(1));
}

TEST_F(Stalls, ARankThatDoesNotAnswerIsSilent) {
  open(3);
  job->set_link(1, ThreadRanks::Link::down);
  pass(120);
  until([&] {
    if (sink->incidents().empty()) pass(1);
    return !sink->incidents().empty();
  });
  EXPECT_THAT(sink->await("stall").message, HasSubstr("rank 1 (" + host + ") is silent"));
  job->set_link(1, ThreadRanks::Link::up);
}

TEST_F(Stalls, TheOthersSaySoWhenThePrimaryIsSilent) {
  open(3);
  job->set_link(0, ThreadRanks::Link::down);
  pass(120);
  until([&] { return job->warnings_with("The primary, rank 0 (" + host + "), is silent") == 2; });
  job->set_link(0, ThreadRanks::Link::up);
}

TEST_F(Stalls, APrimaryWhoseMailDoesNotMoveBlamesNoOtherRank) {
  open(3);
  job->set_link(0, ThreadRanks::Link::down);
  pass(120);
  until([&] {
    if (sink->incidents().empty()) pass(1);
    return !sink->incidents().empty();
  });
  EXPECT_THAT(sink->await("stall").ranks, ElementsAre(0));
  job->set_link(0, ThreadRanks::Link::up);
}

TEST_F(Stalls, OneRanksPauseOrValidationIsNoneUntilItEnds) {
  open(2);
  logs[1]->progress({.paused = true});
  pass(1000);
  expect_no_more_than(0);
  logs[1]->progress({.paused = false});
  for (int batch = 0; batch < 2; ++batch) {
    logs[1]->write("accuracy", 1);
    pass(100);
  }
  expect_no_more_than(0);
  pass(20);
  sink->await("stall");
}

TEST_F(Stalls, ACheckpointThatAlwaysTakesLongIsToldOnceUnlessItHangs) {
  open(1, {.stall_after = Seconds(120)});
  for (int checkpoints = 0; checkpoints < 2; ++checkpoints) {
    for (int i = 0; i < 3; ++i) all_step();
    const Timer saving = logs[0]->timer("checkpoint");
    pass(121);
    sink->await("stall");
    pass(79);
  }
  all_step();
  expect_no_more_than(1);
  const Timer saving = logs[0]->timer("checkpoint");
  pass(121);
  expect_no_more_than(1);
  pass(400);
  EXPECT_EQ(sink->await("stall", 1).name, "checkpoint");
}

TEST_F(Stalls, AThreadThatAlwaysWritesHidesNone) {
  open(1);
  const auto sample = [&] { std::jthread([&] { logs[0]->write("cpu", 1); }).join(); };
  let_them_look();
  sample();
  let_them_look();
  all_step();
  pass(100);
  sample();
  pass(20);
  EXPECT_THAT(sink->await("stall").ranks, ElementsAre(0));
}

TEST_F(Stalls, OneThatEndsInTheCloseIsOver) {
  open(2);
  pass(120);
  sink->await("stall");
  close();
  EXPECT_EQ(sink->incidents("recovered").size(), 1U);
}

TEST_F(Stalls, TheDefaultIsTenUsualStepsWhereThoseAreLong) {
  open(1);
  pass(100);
  all_step();
  pass(999);
  expect_no_more_than(0);
  pass(1);
  EXPECT_THAT(sink->await("stall").message, HasSubstr("no step for 1000 s"));
}

TEST_F(Stalls, ARankThatTheOthersLeaveBehindIsNamed) {
  open(3, {.stall_after = Seconds(5)});
  // Rank 2 never stands still for long enough to read the primary's question.
  until([&] {
    ++step;
    for (const int rank : {0, 2}) logs[rank]->step(step);
    pass(1);
    return !sink->incidents().empty();
  });
  const Incident stall = sink->await("stall");
  EXPECT_THAT(stall.ranks, ElementsAre(1));
  EXPECT_THAT(stall.message, HasSubstr("still stepping"));
}

}  // namespace
}  // namespace rankmeter::testing
