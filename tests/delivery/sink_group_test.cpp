// Incidents on their way to the outlets, and waits that end early.
#include "delivery/sink_group.hpp"

#include <gtest/gtest.h>

#include <future>

#include "delivery/built_in_sink.hpp"
#include "support/recording_sink.hpp"

namespace rankmeter::detail {
namespace {

using namespace std::chrono_literals;
using testing::RecordingSink;

struct Ours : BuiltInSink {
  void on_early_alert(const Incident& /*incident*/, const Alert& so_far) override {
    nans += so_far.nan_count;
  }
  void flush() override { flushed = nans; }

  std::int64_t nans = 0;
  std::atomic<std::int64_t> flushed = 0;
};

/// Stays in its first incident until it is released.
struct Hanging : BuiltInSink {
  explicit Hanging(bool is_console) : console(is_console) {}
  void on_incident(const Incident& /*incident*/) override { released.get_future().wait(); }
  [[nodiscard]] bool tells_people() const override { return console; }

  bool console;
  std::promise<void> released;
};

class Group : public ::testing::Test {
 protected:
  std::shared_ptr<Diagnostics> diagnostics = std::make_shared<Diagnostics>([](std::string_view) {});
  SinkGroup group{diagnostics};
};

TEST_F(Group, SinksGetAWholeBurstAndPeopleAFewAndACount) {
  const auto ours = std::make_shared<Ours>();
  const auto users = std::make_shared<RecordingSink>();
  std::vector<std::string> paged;
  group.open_built_in({ours}, 1h);
  group.open_users(
      {.sinks = {users},
       .on_incident = [&](const Incident& incident) { paged.push_back(incident.message); }},
      {});
  for (int i = 0; i < 2000; ++i)
    group.send({.kind = "nonfinite", .message = "nan"}, Alert{.nan_count = 1});
  group.send(Incident{.kind = "stall", .message = "stall"});
  group.close({}, 1h, false);
  EXPECT_EQ(ours->nans, 2000);
  EXPECT_EQ(users->incidents.size(), 2001U);
  EXPECT_LT(paged.size(), 20U);
  EXPECT_EQ(std::ranges::count(paged, "stall"), 1);
  EXPECT_NE(paged.back().find("more of this kind were left out"), std::string::npos);
}

TEST_F(Group, DrainingTheFilesWaitsForNeitherTheConsoleNorAUsersSink) {
  const auto file = std::make_shared<Ours>();
  const auto console = std::make_shared<Hanging>(true);
  const auto users = std::make_shared<Hanging>(false);
  group.open_built_in({console, file}, 1h);
  group.open_users({.sinks = {users}}, {});
  group.send({.kind = "nonfinite"}, Alert{.nan_count = 1});
  group.drain_files(1h);
  EXPECT_EQ(file->flushed, 1);
  console->released.set_value();
  users->released.set_value();
  group.close({}, 1h, false);
}

TEST_F(Group, OneInterruptEndsTheWaitForAFileThatHangs) {
  const auto hanging = std::make_shared<Hanging>(false);
  const auto healthy = std::make_shared<RecordingSink>();
  group.open_built_in({hanging}, 1h);
  group.open_users({.sinks = {healthy}}, {});
  group.send(Incident{.kind = "stall"});
  group.drain(1h, [] { return true; });
  int asked = 0;
  group.close({}, 1h, false, [&] {
    group.send(Scalar{});  // It takes the group's lock, so that is not held.
    return ++asked == 2;
  });
  EXPECT_EQ(asked, 2);
  EXPECT_EQ(diagnostics->sink_errors, 1);
  hanging->released.set_value();
  while (hanging.use_count() > 1 || healthy.use_count() > 1) std::this_thread::sleep_for(1ms);
}

TEST_F(Group, AQueueTellsAHeldIncidentUnasked) {
  struct Waiting : Sink {
    void on_incident(const Incident& incident) override {
      if (incident.step == 3) saw_the_last.set_value();
    }
    std::promise<void> saw_the_last;
  };
  const auto sink = std::make_shared<Waiting>();
  SinkQueue queue(sink, "sink", diagnostics, max_queued_bytes, {1, 50ms});
  for (int step = 1; step <= 3; ++step) queue.push_incident({{.kind = "stall", .step = step}});
  sink->saw_the_last.get_future().wait();
  queue.finish();
  queue.wait(never, 1h);
}

}  // namespace
}  // namespace rankmeter::detail
