#include "progress/tracker.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace rankmeter::detail {
namespace {

using testing::DoubleEq;
using testing::Optional;

/// A tracker, and the clock that it reads.
struct Timeline {
  explicit Timeline(const Options& options) : tracker(options, {}, now) {}

  void steps(std::int64_t first, std::int64_t last, double seconds_each) {
    for (std::int64_t step = first; step <= last; ++step)
      tracker.end_step(step, pass(seconds_each));
  }
  Seconds pass(double seconds) { return now += Seconds(seconds); }
  void tell(const ProgressUpdate& update) { tracker.update(update, now); }
  Progress window() { return tracker.end_window(now); }

  Seconds now{1000};
  ProgressTracker tracker;
};

TEST(Progress, AResumedRunCountsOnlyItsOwnSteps) {
  for (const auto resume_step : {std::optional<std::int64_t>(900), std::optional<std::int64_t>()}) {
    Timeline run({.total_steps = 1000, .resume_step = resume_step});
    run.steps(901, 910, 6);
    const Progress progress = run.window();
    EXPECT_EQ(progress.eta_seconds, 540);
    EXPECT_EQ(progress.rolling_eta_seconds, 540);
    EXPECT_EQ(progress.steps, 10);
    EXPECT_EQ(progress.elapsed_seconds, 60);
  }
}

TEST(Progress, OneCallMayStandForAllStepsSinceTheCheckpoint) {
  Timeline run({.total_steps = 1000, .resume_step = 900});
  run.tell({.samples = 12});
  run.steps(910, 910, 60);
  const Progress progress = run.window();
  EXPECT_EQ(progress.eta_seconds, 540);
  EXPECT_EQ(progress.samples_per_second, 2);
}

TEST(Progress, WhatIsUnknownStaysEmpty) {
  Timeline run({.total_steps = 10});
  run.steps(1, 1, 30);
  const Progress progress = run.window();
  EXPECT_FALSE(progress.step_seconds || progress.steps_per_second || progress.samples_per_second);
  EXPECT_FALSE(progress.eta_seconds || progress.rolling_eta_seconds || progress.mean_step_seconds);
  EXPECT_FALSE(progress.epoch || progress.epoch_step || progress.batches);
}

TEST(Progress, StartUpIsNoPartOfTheStepTime) {
  Timeline run({.total_steps = 10});
  run.tell({.samples = 64});
  run.steps(0, 0, 300);
  run.steps(1, 4, 0.5);
  const Progress progress = run.window();
  EXPECT_EQ(progress.step_seconds, 0.5);
  EXPECT_EQ(progress.steps_per_second, 2);
  EXPECT_EQ(progress.samples_per_second, 128);
  EXPECT_EQ(progress.eta_seconds, 3);
}

TEST(Progress, SkippedNumbersCountAsSteps) {
  Timeline run({.total_steps = 1000});
  for (const int step : {100, 200, 400}) run.steps(step, step, step == 400 ? 100 : 50);
  const Progress progress = run.window();
  EXPECT_EQ(progress.step_seconds, 0.5);
  EXPECT_EQ(progress.eta_seconds, 300);
}

TEST(Progress, TheRollingEtaFollowsAChangeOfSpeed) {
  Timeline run({.total_steps = 141});
  run.steps(1, 21, 3);
  run.steps(22, 41, 1);
  const Progress progress = run.window();
  EXPECT_EQ(progress.eta_seconds, 200);
  EXPECT_EQ(progress.rolling_steps, 20);
  EXPECT_EQ(progress.rolling_eta_seconds, 100);
}

TEST(Progress, TheEtaEndsAtZero) {
  Timeline run({.total_steps = 3});
  run.tell({.validation_batches = 100});
  run.steps(1, 5, 1);
  EXPECT_EQ(run.window().eta_seconds, 0);
}

TEST(Progress, TimeUpToARepeatedFlushIsValidation) {
  Timeline run({.total_steps = 51});
  run.steps(1, 11, 1);
  run.window();
  run.pass(5);
  const Progress validated = run.window();
  EXPECT_EQ(validated.steps, 0);
  EXPECT_FALSE(validated.step_seconds);
  EXPECT_EQ(validated.paused_seconds, 5);
  EXPECT_EQ(validated.eta_seconds, 40 + 4 * 5);  // One validation in ten steps so far.
  run.steps(12, 13, 1);
  EXPECT_EQ(run.window().step_seconds, 1);
}

TEST(Progress, ATimedValidationReplacesTheGuess) {
  Timeline run({.total_steps = 30});
  run.tell({.validation_every = 10, .validation_batches = 4});
  run.steps(1, 10, 1);
  EXPECT_EQ(run.window().eta_seconds, 20 + 2 * 4);
  run.tell({.paused = true});
  run.pass(7);
  run.tell({.paused = false});
  run.steps(11, 20, 1);
  const Progress progress = run.window();
  EXPECT_EQ(progress.step_seconds, 1);
  EXPECT_EQ(progress.paused_seconds, 7);
  EXPECT_EQ(progress.eta_seconds, 10 + 7);
}

TEST(Progress, StepsCountOnWithinTheEpochThatWasTold) {
  Timeline run({});
  run.tell({.epoch = 0});
  run.steps(1, 4, 2);
  EXPECT_EQ(run.window().epoch_step, 4);
  run.tell({.epoch = 1});
  run.steps(5, 6, 1);
  const Progress progress = run.window();
  EXPECT_EQ(progress.epoch, 1);
  EXPECT_EQ(progress.epoch_step, 2);
  EXPECT_EQ(progress.finished_epoch, 0);
  EXPECT_THAT(progress.finished_epoch_seconds, Optional(DoubleEq(8)));
}

TEST(Progress, AnEpochEnteredMidwayHasNoLength) {
  Timeline run({.resume_step = 6});
  run.tell({.epoch = 1});
  run.steps(7, 7, 1);
  EXPECT_FALSE(run.window().epoch_step);
  run.tell({.epoch_step = 4});
  run.steps(8, 9, 1);
  EXPECT_EQ(run.window().epoch_step, 5);
  run.tell({.epoch = 2});
  EXPECT_FALSE(run.window().finished_epoch);
}

TEST(Progress, ABadUpdateChangesNothing) {
  Timeline run({});
  EXPECT_THROW(run.tell({.epoch = 3, .samples = -1}), std::invalid_argument);
  EXPECT_THROW(run.tell({.samples = Reading::none}), std::invalid_argument);
  EXPECT_THROW(run.tell({.validation_every = 0}), std::invalid_argument);
  EXPECT_FALSE(run.window().epoch);
}

}  // namespace
}  // namespace rankmeter::detail
