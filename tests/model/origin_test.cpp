// Which of several ranks' NaNs is the origin, and how soon it is told.
#include <gmock/gmock.h>

#include "support/live_sink.hpp"
#include "support/thread_ranks.hpp"
#include "support/watched_stack.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Plant = WatchedStack::Plant;
using Plants = std::vector<std::optional<Plant>>;
using Layers = std::vector<std::string>;

/// The alert of one step, in which each rank has its plant. With `stages`, each has its own layers.
Alert origin_of(const Plants& plants, bool stages = false) {
  ThreadRanks job(static_cast<int>(plants.size()));
  Alert origin;
  job.run([&](int rank) {
    Logger log = job.open(rank);
    const std::string stage = stages ? std::to_string(rank) : "";
    WatchedStack model(log, {stage + "a", stage + "b"});
    model.pass(plants.at(static_cast<std::size_t>(rank)));
    model.gradients(NAN);
    const Report report = log.flush(1).result();
    EXPECT_EQ(report.alerts.size(), 1U);
    if (rank == 1) origin = report.alerts.at(0);
    log.close();
  });
  return origin;
}

auto where(const Alert& alert) { return std::tuple(alert.rank, alert.module, alert.phase); }

TEST(ModelOrigin, ReadsAsDocumented) {
  const Alert alert{.step = 1207,
                    .rank = 5,
                    .host = "node12",
                    .nan_count = 1,
                    .note = "shard-0412.tar 88..95",
                    .module = "layers.17",
                    .phase = "forward",
                    .followed = 61};
  EXPECT_EQ(
      alert.message(),
      "first nan at step 1207 on rank 5 (node12): layers.17 made it in the forward pass, from "
      "finite input; 61 later meters followed; note: shard-0412.tar 88..95");
}

TEST(ModelOrigin, ForwardComesBeforeBackwardAndAnEarlierLayerBeforeALowerRank) {
  EXPECT_EQ(where(origin_of({Plant{"b", Side::input_grad}, Plant{"head"}, Plant{"b"}})),
            std::tuple(2, "b", "forward"));
  EXPECT_EQ(where(origin_of({Plant{"a", Side::input_grad}, Plant{"b", Side::input_grad}})),
            std::tuple(1, "b", "backward"));
}

TEST(ModelOrigin, IsTheFirstStageThatMadeIt) {
  const Plant given{"", Side::input};
  const Plant sent_back{"", Side::output_grad};
  EXPECT_EQ(where(origin_of({sent_back, Plant{"1b"}, given}, true)),
            std::tuple(1, "1b", "forward"));
  EXPECT_EQ(where(origin_of({Plant{"0b"}, Plant{"1a"}}, true)), std::tuple(0, "0b", "forward"));
  EXPECT_EQ(where(origin_of({given, given}, true)), std::tuple(0, "input", "input"));
  EXPECT_EQ(where(origin_of({sent_back, Plant{"1a", Side::input_grad}, {}}, true)),
            std::tuple(1, "1a", "backward"));
  EXPECT_EQ(where(origin_of({sent_back, sent_back}, true)), std::tuple(1, "loss", "backward"));
}

TEST(ModelOrigin, SaysThatTheRankIsUncertainAfterACollective) {
  const Alert gradient = origin_of({{}, {}});
  EXPECT_EQ(where(gradient), std::tuple(0, "b.w", "gradient"));
  EXPECT_THAT(gradient.message(), HasSubstr("in the gradient of b.w; the rank is uncertain"));
  const Alert shared = origin_of({{}, Plant{"b"}, Plant{"b"}});
  EXPECT_EQ(std::tie(shared.rank, shared.rank_uncertain), std::tuple(1, true));
  // As when a synchronised batch norm spreads another rank's bad batch.
  EXPECT_TRUE(origin_of({Plant{"b"}, Plant{"", Side::input}}).rank_uncertain);
  EXPECT_FALSE(origin_of({Plant{"", Side::input}, Plant{"", Side::input}}).rank_uncertain);
}

TEST(ModelOrigin, IsInTheEarlierOfTwoUpdatesInAStep) {
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = job.open(rank);
    WatchedStack model(log);
    model.pass(rank == 1 ? std::optional(Plant{"b", Side::input_grad}) : std::nullopt);
    model.gradients(NAN);
    model.pass(Plant{"a"});
    EXPECT_EQ(where(log.flush(1).result().alerts.at(0)), std::tuple(1, "b", "backward"));
    log.close();
  });
}

TEST(ModelOrigin, StandsBeforeTheOtherAlertsOfItsStep) {
  ThreadRanks job(1);
  Logger log = job.open();
  WatchedStack model(log);
  log.write("earlier", NAN);
  log.step(1);
  log.write("loss", NAN);
  model.gradients(1, INFINITY);
  std::vector<std::string> messages;
  for (const Alert& alert : log.flush(2).result().alerts) messages.push_back(alert.message());
  EXPECT_THAT(messages, ElementsAre(HasSubstr("meter earlier"),
                                    AllOf(HasSubstr("first inf"), HasSubstr("the weight of a.w")),
                                    HasSubstr("meter loss")));
}

TEST(ModelOrigin, IsToldOnceBeforeItsWindowEndsAndOnceWithIt) {
  const auto sink = std::make_shared<LiveSink>();
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = job.open(rank, {.sinks = {sink}});
    WatchedStack model(log);
    log.note("sample 7");
    model.pass(rank == 1 ? std::optional(Plant{"b", Side::input}) : std::nullopt);
    sink->await("nonfinite");
    model.gradients(NAN);
    log.step(1);
    model.pass(Plant{"a"});
    log.flush(2);
    log.close();
  });
  ASSERT_EQ(sink->incidents().size(), 1U);
  EXPECT_THAT(sink->incidents()[0].ranks, ElementsAre(1));
  EXPECT_THAT(sink->incidents()[0].message,
              AllOf(HasSubstr("first nan at step 1 on rank 1"), HasSubstr("body made it"),
                    HasSubstr("note: sample 7")));
  ASSERT_EQ(sink->alerts().size(), 1U);
  EXPECT_EQ(where(sink->alerts()[0]), std::tuple(1, "body", "forward"));
}

TEST(ModelOrigin, ReplacesTheWordOfARankThatWasOnlyInfected) {
  const auto sink = std::make_shared<LiveSink>();
  ThreadRanks job(2);
  job.run([&](int rank) {
    Logger log = job.open(rank, {.sinks = {sink}});
    WatchedStack model(log);
    if (rank == 0) model.gradients(NAN);
    sink->await("nonfinite");
    if (rank == 1) model.pass(Plant{"c", Side::input_grad});
    sink->await("nonfinite", 1);
    log.close();
  });
  EXPECT_THAT(sink->incidents().at(0).message, HasSubstr("the rank is uncertain"));
  EXPECT_THAT(sink->incidents().at(1).message, HasSubstr("c made it in the backward pass"));
}

}  // namespace
}  // namespace rankmeter::testing
