// NaNs in windows that do not end.
#include <gmock/gmock.h>

#include <cmath>

#include "support/live_sink.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class LastWords : public ::testing::Test {
 protected:
  std::shared_ptr<LiveSink> sink = std::make_shared<LiveSink>();
};

TEST_F(LastWords, ANanReachesThePrimaryBeforeItsStepEndsAndIsAlertedOnceWithItsWindow) {
  ThreadRanks job(3);
  job.run([&](int rank) {
    Logger log = job.open(rank, {.every = 50, .sinks = {sink}});
    for (int step = 1; step <= 100; ++step) {
      log.note("sample " + std::to_string(step));
      log.write("loss", rank == 1 && step >= 99 ? NAN : 1);
      if (step == 99) sink->await("nonfinite");
      log.step(step);
    }
    log.close();
  });
  ASSERT_EQ(sink->incidents().size(), 1U);
  const Incident incident = sink->incidents()[0];
  EXPECT_EQ(std::tie(incident.name, incident.step, incident.note),
            std::tuple("loss", 99, "sample 99"));
  EXPECT_THAT(incident.ranks, ElementsAre(1));
  EXPECT_THAT(incident.message, HasSubstr("first at step 99 on rank 1 (" + incident.host + ")"));
  ASSERT_EQ(sink->alerts().size(), 1U);
  EXPECT_EQ(sink->alerts()[0].note, "sample 99");
}

TEST_F(LastWords, OneRanksAlertsAndIncidentsAreInTheOrderOfItsWrites) {
  ThreadRanks job(2);
  std::vector<std::string> heard;
  job.run([&](int rank) {
    Logger log = job.open(
        rank,
        {.on_alert = [&](const Alert& alert) { heard.push_back(alert.meter); }, .sinks = {sink}});
    for (int i = 31; i >= 0; --i) log.meter("act/" + std::to_string(i));
    for (int i = 0; i < 32; ++i)
      log.write("act/" + std::to_string(i), rank == 1 && i >= 3 ? NAN : 1);
    sink->await("nonfinite", 28);
    log.write("a gradient", NAN);  // On every rank, and so blamed on rank 0.
    log.flush(1);
    log.close();
  });
  ASSERT_EQ(heard.size(), 30U);
  for (std::size_t i = 0; i < 29; ++i) {
    EXPECT_EQ(heard[i], "act/" + std::to_string(i + 3));
    EXPECT_EQ(sink->incidents().at(i).name, heard[i]);
  }
}

TEST_F(LastWords, TheNoteIsTheOneInForceAtTheWriteHoweverLongTheWindow) {
  ThreadRanks job(1);
  Logger log = job.open();
  log.write("before", NAN);
  log.note("first");
  log.write("between", NAN);
  log.note(std::string(1023, 'x') + "é");
  log.write("after", NAN);
  log.step(1);
  log.write("next step", NAN);
  for (int step = 2; step <= 5000; ++step) {
    log.step(step);
    log.note("later");
  }
  std::vector<std::string> notes;
  for (const Alert& alert : log.flush(5000).result().alerts) notes.push_back(alert.note);
  EXPECT_THAT(notes, ElementsAre("first", "first", std::string(1023, 'x'), ""));
}

TEST_F(LastWords, AMeterThatIsBadInEveryWindowIsStillToldOf) {
  ThreadRanks job(1);
  Logger log = job.open(0, {.sinks = {sink}});
  for (int step = 1; step <= 6; ++step) {
    log.write("norm", HUGE_VAL);
    if (step < 6) (void)log.flush(step).result();
  }
  until([&] { return std::ranges::count(sink->incidents(), 6, &Incident::step) == 1; });
  EXPECT_EQ(sink->incidents().back().name, "norm");
}

TEST_F(LastWords, AHistogramsNanIsToldToo) {
  ThreadRanks job(1);
  Logger log = job.open(0, {.sinks = {sink}});
  log.histogram("weights", HUGE_VAL, 7);
  EXPECT_THAT(sink->await("nonfinite").message, HasSubstr("first at step 7"));
}

TEST_F(LastWords, ARankPrintsWhatThePrimaryDoesNotCollect) {
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = job.open(rank);
    if (rank == 1) {
      job.set_link(1, ThreadRanks::Link::down);
      log.write("loss", NAN);
      until([&] { return job.warnings_with("first at step 1 on rank 1") == 1; });
      job.set_link(1, ThreadRanks::Link::up);
    }
    log.close();
  });
}

TEST_F(LastWords, WithoutABackgroundThreadEachRankPrintsItsOwn) {
  ThreadRanks job(2);
  job.threaded = false;
  job.run([&](int rank) {
    Logger log = job.open(rank);
    if (rank == 1) log.write("loss", NAN);
    until([&] { return job.warnings_with("first at step 1 on rank 1") == 1; });
    log.close();
  });
}

}  // namespace
}  // namespace rankmeter::testing
