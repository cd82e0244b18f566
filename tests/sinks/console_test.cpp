#include "sinks/console/console.hpp"

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace rankmeter::detail {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;

/// Prints into a socket pair that keeps each write apart.
class Console : public ::testing::Test {
 protected:
  ~Console() override {
    for (const int end : ends) ::close(end);
  }

  /// Each write so far, which must be one line, without its time stamp.
  std::vector<std::string> lines() {
    std::vector<std::string> result;
    std::array<char, 8192> buffer{};
    for (ssize_t size = 0; (size = ::read(ends[0], buffer.data(), buffer.size())) > 0;) {
      const std::string line(buffer.data(), static_cast<std::size_t>(size));
      EXPECT_EQ(line.find('\n'), line.size() - 1);
      EXPECT_THAT(line, ::testing::ContainsRegex(R"(^\[[-0-9]{10} [:0-9]{8}\] )"));
      result.push_back(line.substr(22, line.size() - 23));
    }
    return result;
  }

  std::array<int, 2> ends = [] {
    std::array<int, 2> pair{};
    ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair.data());
    return pair;
  }();
  ConsoleSink sink{ends[1], ends[1]};
};

TEST_F(Console, ShowsProgressThenValues) {
  sink.on_report({.step = 900,
                  .meters = {{"loss", {.value = 2.345678}},
                             {"lr", {.value = 4e-6}},
                             {"tokens", {.value = 3221225472}},
                             {"worst", {}}},
                  .progress = {.total_steps = 1000,
                               .epoch = 3,
                               .elapsed_seconds = 187425,
                               .step_seconds = 0.0125,
                               .samples_per_second = 20480,
                               .eta_seconds = 540,
                               .gpu_memory = {.peak_allocated_bytes = 7'654'321'000},
                               .epoch_step = 12}});
  EXPECT_THAT(lines(), ElementsAre("step 900/1000 | epoch 3, step 12 | elapsed 2d 04:03:45 | "
                                   "ETA 0:09:00 | 12.5 ms/step | 20480 samples/s | GPU 7299 MiB | "
                                   "loss 2.3457 | lr 4e-06 | tokens 3221225472 | worst nan"));
}

TEST_F(Console, LeavesOutWhatIsUnknownAndMarksAPartialReport) {
  sink.on_report({.step = 5, .partial = true});
  EXPECT_THAT(lines(), ElementsAre("step 5 (partial) | elapsed 0:00:00"));
}

TEST_F(Console, AddsTheRollingEtaWhenThePaceHasChanged) {
  sink.on_report({.progress = {.eta_seconds = 3600, .rolling_eta_seconds = 3700}});
  sink.on_report({.step = 1, .progress = {.eta_seconds = 3600, .rolling_eta_seconds = 7200}});
  EXPECT_THAT(lines(), ElementsAre(EndsWith("ETA 1:00:00"),
                                   EndsWith("ETA 1:00:00 (2:00:00 at the latest pace)")));
}

TEST_F(Console, TellsEachEpochsTimeOnceAndTheTotalAtTheEnd) {
  const Progress progress{.elapsed_seconds = 3661,
                          .paused_seconds = 60,
                          .finished_epoch = 0,
                          .finished_epoch_seconds = 75};
  sink.on_report({.progress = progress});
  sink.on_report({.step = 1, .progress = progress});
  sink.on_close(progress);
  EXPECT_THAT(lines(), ElementsAre(StartsWith("step"), "epoch 0 took 0:01:15", StartsWith("step"),
                                   "total time 1:01:01 (0:01:00 in validation and other pauses)"));
}

TEST_F(Console, AnEmptyReportThatRepeatsAStepHasNoLine) {
  sink.on_report({.step = 5});
  sink.on_report({.step = 5});
  sink.on_report({.step = 5, .meters = {{"val", {.value = 1}}}});
  EXPECT_THAT(lines(), ElementsAre(StartsWith("step 5"), EndsWith("val 1")));
}

TEST_F(Console, ALoggerThatNeverReportedEndsInSilence) {
  sink.on_close({});
  EXPECT_THAT(lines(), ElementsAre());
}

TEST_F(Console, AThousandMetersGiveAShortLineThatLeadsWithTheLoss) {
  Report report{.meters = {{"train/loss", {.value = 2}}}};
  for (int i = 1; i < 1000; ++i) report.meters["grad/w" + std::to_string(i)].value = 1;
  sink.on_report(report);
  EXPECT_THAT(lines(), ElementsAre(::testing::AllOf(HasSubstr(":00 | train/loss 2 | grad/w1 1 |"),
                                                    EndsWith("| and 984 more"))));
}

TEST_F(Console, VectorsComeLastAndInShortOnceTheLineIsCrowded) {
  Report report{.meters = {{"z", {.value = 2}}}};
  const auto add_layer = [&](int layer, int length) {
    for (int i = 0; i < length; ++i) {
      report.meters[std::to_string(layer) + "/" + std::to_string(i)].value = i == 17 ? 64 : 1;
    }
  };
  add_layer(0, 4);
  sink.on_report(report);
  for (int layer = 0; layer < 60; ++layer) add_layer(layer, 256);
  report.meters["1/3"] = {};
  sink.on_report(report);
  EXPECT_THAT(lines(),
              ElementsAre(EndsWith(":00 | 0/0 1 | 0/1 1 | 0/2 1 | 0/3 1 | z 2"),
                          EndsWith(":00 | z 2 | 0[256] 1 to 64 (highest at 17) | "
                                   "1[256] 1 to 64 (highest at 17, 1 nan) | "
                                   "10[256] 1 to 64 (highest at 17) | and 57 more vectors")));
}

TEST_F(Console, AWatchedModelsLayersCrowdNoOtherMeterOut) {
  Report report{.meters = {{"grad/total", {.kind = Kind::norm, .value = 3}},
                           {"train/accuracy", {.value = 0.5}}}};
  for (int i = 0; i < 20; ++i) {
    report.meters["output/" + std::to_string(i)] = {.kind = Kind::rms, .value = 1};
    report.meters["grad/" + std::to_string(i) + ".bias"] = {.kind = Kind::norm, .value = 1};
  }
  StoredReport stored = stored_alone(report);
  stored.has_layers = true;
  sink.on_stored(stored);
  EXPECT_THAT(lines(), ElementsAre(EndsWith("0:00:00 | grad/total 3 | train/accuracy 0.5")));
}

TEST_F(Console, ShowsMfuAndTheFullestOfSeveralGpus) {
  StoredReport stored = stored_alone(
      {.progress = {
           .steps = 1, .mfu = 0.4123, .max_gpu_memory_bytes = 5 << 20, .max_gpu_memory_rank = 0}});
  sink.on_stored(stored);
  stored.ranks = 2;
  sink.on_stored(stored);
  EXPECT_THAT(lines(), ElementsAre(EndsWith("| MFU 41.2%"),
                                   EndsWith("| MFU 41.2% | fullest GPU 5 MiB (rank 0)")));
}

TEST_F(Console, AThousandAlertsGiveTheEarliestAndASummary) {
  std::vector<Alert> alerts;
  alerts.reserve(1000);
  for (int i = 0; i < 1000; ++i) alerts.push_back({.meter = std::to_string(i), .step = 7 + i});
  sink.on_alerts(alerts);
  const std::vector<std::string> printed = lines();
  ASSERT_THAT(printed, SizeIs(6));
  EXPECT_EQ(printed.front(), "warning: " + alerts.front().message());
  EXPECT_THAT(printed.back(), HasSubstr("995 more meters"));
  EXPECT_THAT(printed.back(), HasSubstr("steps 12 to 1006"));
}

TEST_F(Console, NamesASlowRank) {
  const SlowRank slow{.meter = "data", .rank = 3, .host = "node", .seconds = 9, .ratio = 9};
  sink.on_slow_rank(slow);
  EXPECT_THAT(lines(), ElementsAre("warning: " + slow.message()));
}

TEST_F(Console, TellsAnIncidentOfAnyKindButNotASlowRankAgain) {
  sink.on_incident({.kind = "new", .message = "trouble"});
  sink.on_incident({.kind = "slow_rank", .message = "slow"});
  EXPECT_THAT(lines(), ElementsAre("warning: trouble"));
}

TEST_F(Console, NamesStayText) {
  sink.on_report({.meters = {{"{0}%n%v\x1b[2J損失", {.value = 1}}, {"two\nlines", {.value = 1}}}});
  EXPECT_THAT(lines(), ElementsAre(EndsWith("| {0}%n%v\\x1b[2J損失 1")));
}

TEST(Terminal, AClosedPipeIsAnErrorAndNotASignal) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  ::close(ends[0]);
  EXPECT_THROW(Terminal(ends[1], "%v").print("line"), std::system_error);
  ::close(ends[1]);
}

TEST(Warning, IsOneLineOnStandardErrorThatNamesTheRank) {
  ::testing::internal::CaptureStderr();
  print_warning("3", "{} \x1b");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "rankmeter warning (rank 3): {} \\x1b\n");
}

}  // namespace
}  // namespace rankmeter::detail
