// Sinks that throw, hang or fall behind.
#include "delivery/sink_queue.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <future>

#include "delivery/alert_callback.hpp"
#include "support/recording_sink.hpp"
#include "support/thread_ranks.hpp"

namespace rankmeter::testing {
namespace {

using namespace std::chrono_literals;
using detail::Delivery;

struct ThrowingSink : Sink {
  void on_report(const Report& /*report*/) override { throw 42; }
};

/// Stays in its first report until it is released.
struct HangingSink : RecordingSink {
  void on_report(const Report& report) override {
    if (reports.empty()) {
      entered.set_value();
      released.get_future().wait();
    }
    RecordingSink::on_report(report);
  }

  std::promise<void> entered;
  std::promise<void> released;
};

struct SignallingSink : Sink {
  void on_report(const Report& report) override {
    if (report.step == 300) saw_the_last.set_value();
  }

  std::promise<void> saw_the_last;
};

TEST(Sinks, OnesThatThrowOrHangHarmNeitherTrainingNorTheOthers) {
  ThreadRanks job(1);
  const auto hanging = std::make_shared<HangingSink>();
  const auto healthy = std::make_shared<SignallingSink>();
  Logger log = job.open(0, {.every = 1,
                            .on_alert = [](const Alert&) { throw std::runtime_error("no pager"); },
                            .sinks = {std::make_shared<ThrowingSink>(), hanging, healthy}});
  for (std::int64_t step = 1; step <= 300; ++step) {
    log.write("x", step == 2 ? std::nan("") : 1);
    log.step(step);
  }
  healthy->saw_the_last.get_future().wait();
  hanging->released.set_value();
  log.close();
  EXPECT_EQ(hanging->reports.size(), 300U);
  EXPECT_EQ(log.health().sink_errors, 301);
  EXPECT_EQ(job.warnings_with("sinks[0] failed"), 1);
  EXPECT_EQ(job.warnings_with("on_alert failed: no pager"), 1);
}

class StuckQueue : public ::testing::Test {
 protected:
  void SetUp() override {
    queue->push(report(0));
    sink->entered.get_future().wait();
  }

  static Delivery report(std::int64_t step) {
    return {.call = [step](Sink& to) { to.on_report({.step = step}); }, .bytes = 10};
  }
  static Delivery image() {
    return {.call = [](Sink& to) { to.on_image({}); }, .bytes = 10, .bulky = true};
  }
  static Delivery alert(const char* meter, std::int64_t step) {
    const auto alerts = std::make_shared<const std::vector<Alert>>(
        1, Alert{.meter = meter, .step = step, .nan_count = 1});
    return {.call = [alerts](Sink& to) { to.on_alerts(*alerts); }, .bytes = 10, .alerts = alerts};
  }
  void release() {
    sink->released.set_value();
    queue->finish();
    queue->wait(detail::SteadyTime::max(), 1h);
  }

  std::shared_ptr<HangingSink> sink = std::make_shared<HangingSink>();
  std::shared_ptr<detail::Diagnostics> diagnostics =
      std::make_shared<detail::Diagnostics>([](std::string_view) {});
  std::unique_ptr<detail::SinkQueue> queue =
      std::make_unique<detail::SinkQueue>(sink, "sink", diagnostics, 30);
};

TEST_F(StuckQueue, DropsImagesFirstAndThenTheOldestReports) {
  for (const Delivery& next : {report(1), image(), report(2), report(3), image(), report(4)}) {
    queue->push(next);
  }
  release();
  EXPECT_TRUE(sink->images.empty());
  ASSERT_EQ(sink->reports.size(), 4U);
  EXPECT_EQ(sink->reports[1].step, 2);
  EXPECT_EQ(diagnostics->dropped, 3);
}

TEST_F(StuckQueue, MergesAlertsByMeterAndLosesNone) {
  for (const Delivery& next :
       {alert("b", 1), alert("a", 2), alert("b", 3), report(4), report(5), report(6)}) {
    queue->push(next);
  }
  release();
  ASSERT_EQ(sink->alerts.size(), 2U);
  EXPECT_EQ(std::tie(sink->alerts[0].meter, sink->alerts[0].step, sink->alerts[0].nan_count),
            std::tuple("b", 1, 2));
  EXPECT_EQ(diagnostics->dropped, 0);
}

TEST_F(StuckQueue, KeepsACauseBeforeItsEffectsWhenItMerges) {
  for (const Delivery& next :
       {alert("act/3", 2), alert("act/10", 2), alert("late", 1), report(4), report(5), report(6)}) {
    queue->push(next);
  }
  release();
  std::string meters;
  for (const Alert& alert : sink->alerts) meters += alert.meter + ' ';
  EXPECT_EQ(meters, "late act/3 act/10 ");
}

TEST_F(StuckQueue, DropsReportsBeforeOlderIncidents) {
  queue->push_incident({{.kind = "stall"}});
  queue->push_incident({{.kind = "recovered"}});
  for (std::int64_t step = 1; step <= 5; ++step) queue->push(report(step));
  release();
  ASSERT_EQ(sink->incidents.size(), 2U);
  EXPECT_EQ(sink->incidents[1].kind, "recovered");
  EXPECT_EQ(diagnostics->dropped, 2);
}

TEST_F(StuckQueue, IsLeftBehindAtTheCloseAndItsLossIsCounted) {
  queue->push(report(1));
  queue->finish();
  queue->wait(detail::SteadyTime::max(), 10ms);
  queue.reset();
  EXPECT_EQ(diagnostics->dropped, 1);
  EXPECT_EQ(diagnostics->sink_errors, 1);
  sink->released.set_value();
  while (sink.use_count() > 1) std::this_thread::sleep_for(1ms);  // Its thread lets go at last.
}

TEST(Sinks, AreFlushedAndSyncedUnaskedAndAFailedSyncIsTriedAgain) {
  struct FlakyDisk : Sink {
    void flush() override { ++flushes; }
    void sync() override {
      if (++syncs == 1) throw std::runtime_error("full");
      if (syncs == 2) synced.set_value(flushes);
    }
    int flushes = 0;
    int syncs = 0;
    std::promise<int> synced;
  };
  ThreadRanks job(1);
  const auto sink = std::make_shared<FlakyDisk>();
  Logger log = job.open(0, {.sinks = {sink}});
  log.scalar("x", 1, 1);
  EXPECT_EQ(sink->synced.get_future().get(), 1);
}

TEST(AlertCallback, TellsOfEachMeterOnceIn120Minutes) {
  Seconds now{};
  std::string told;
  detail::AlertCallback notifier([&](const Alert& alert) { told += alert.meter; },
                                 [&] { return now; });
  notifier.on_alerts({{.meter = "a"}});
  now = 119min;
  notifier.on_alerts({{.meter = "a"}, {.meter = "b"}});
  now = 120min;
  notifier.on_alerts({{.meter = "a"}, {.meter = "b"}});
  EXPECT_EQ(told, "aba");
}

}  // namespace
}  // namespace rankmeter::testing
