// A watched model's figures and its origin, wherever its tensors live.
#include <gmock/gmock.h>

#include "support/job.hpp"
#include "support/recording_sink.hpp"
#include "support/watched_stack.hpp"

namespace rankmeter::testing {
namespace {

using ::testing::ElementsAre;
using Floats = std::vector<float>;
using Plant = WatchedStack::Plant;

class WatchedModel : public ::testing::Test {
 protected:
  void TearDown() override { log.close(); }

  const std::shared_ptr<RecordingSink> sink = std::make_shared<RecordingSink>();
  Logger log = open_job({.sinks = {sink}});
  const int last_rank = log.world_size() - 1;
};

TEST_F(WatchedModel, CopiesCountOnceAndShardsAddUpEvenIfSomeAreEmpty) {
  const auto watch = detail::watch_model(log, "gen", false);
  const int ranks = log.world_size();
  watch->set_parameters({{.name = "copy"}, {"cut", ranks, ranks}, {"tiny", ranks, ranks}});
  const View copy = place(Floats{3, -4});
  const View cut = place(Floats{2, 2});
  const View tiny = log.rank() == last_rank ? place(7) : host_view(std::span<const float>());
  const std::vector tensors{&copy, &cut, &tiny};
  // From the fifth window on, the names have reached NCCL.
  for (std::int64_t step = 2; step <= 12; step += 2) {
    watch->gradients({}, tensors, tensors);
    log.step(step - 1);
    watch->gradients({}, tensors, tensors);
    const Report report = log.flush(step).result();
    EXPECT_EQ(report.meters.size(), 7U);
    EXPECT_DOUBLE_EQ(report["grad/gen.copy"].value, 5);
    EXPECT_DOUBLE_EQ(report["weight/gen.cut"].value, std::sqrt(8 * ranks));
    const Reading& alone = report["grad/gen.tiny"];
    EXPECT_EQ(std::tie(alone.count, alone.min, alone.span), std::tuple(1, 7, 1));
    EXPECT_DOUBLE_EQ(alone.value, 7);
    const Reading& total = report["grad/total/gen"];
    EXPECT_DOUBLE_EQ(total.value, std::sqrt(25 + 8 * ranks + 49));
    EXPECT_EQ(std::tie(total.count, total.min, total.span), std::tuple(2 * (3 + 2 * ranks), -4, 2));
  }
}

TEST_F(WatchedModel, TheTotalLeavesOutABadStepAndAParameterOfItsName) {
  const auto watch = detail::watch_model(log, "", false);
  watch->set_parameters({{.name = "total"}});
  const View good = place(Floats{3, 4});
  const View bad = place(Floats{0, NAN});
  for (std::int64_t step = 2; step <= 12; step += 2) {
    watch->gradients({}, std::vector{&good}, std::vector{&good});
    log.step(step - 1);
    watch->gradients({}, std::vector{&bad}, {});
    const Report report = log.flush(step).result();
    EXPECT_DOUBLE_EQ(report["grad/total"].value, 5);
    EXPECT_EQ(report["grad/total"].nan_count, log.world_size());
    EXPECT_DOUBLE_EQ(report["grad/total (parameter)"].value, 5);
  }
}

TEST_F(WatchedModel, OneAlertNamesTheMakerAndNotTheRanksThatItInfected) {
  struct Case {
    Plant plant;
    std::string module;
    std::string phase;
  };
  WatchedStack model(log);
  std::int64_t step = 0;
  for (const auto& [plant, module, phase] : std::vector<Case>{
           {{"b", Side::output}, "b", "forward"},
           {{"b", Side::output, INFINITY}, "b", "forward"},
           {{"b", Side::output, -INFINITY}, "b", "forward"},
           {{"b", Side::input}, "body", "forward"},
           {{"b", Side::input, -INFINITY}, "body", "forward"},
           {{"body", Side::output}, "body", "forward"},
           {{"head", Side::input}, "", "forward"},
           {{"", Side::input}, "input", "input"},
           {{"", Side::output_grad}, "loss", "backward"},
           {{"head", Side::output_grad}, "", "backward"},
           {{"b", Side::input_grad}, "b", "backward"},
           {{"a", Side::output_grad}, "body", "backward"},
       }) {
    SCOPED_TRACE(::testing::Message() << "at " << plant.module << ", step " << step);
    model.pass();
    log.step(++step);
    log.note("batch of " + std::to_string(log.rank()));
    model.pass(log.rank() == last_rank ? std::optional(plant) : std::nullopt);
    model.gradients(NAN);
    log.step(++step);
    model.pass(Plant{"a", Side::output});
    const Report report = log.flush(++step).result();
    ASSERT_EQ(report.alerts.size(), 1U);
    const Alert& alert = report.alerts[0];
    EXPECT_EQ(std::tie(alert.module, alert.phase, alert.step, alert.rank, alert.rank_uncertain),
              std::tuple(module, phase, step - 1, last_rank, false));
    EXPECT_EQ(alert.note, "batch of " + std::to_string(last_rank));
    EXPECT_EQ(alert.followed, 4 + 4 + 3 + 1 - 1);
  }
}

TEST_F(WatchedModel, MasksAndInputsThatDoNoHarmAreNoAlarm) {
  WatchedStack model(log);
  const View mask = place(Floats{0, -INFINITY});
  model.probe("", Side::input, {place(NAN)});
  model.probe("a", Side::output, {place(Floats{3, -INFINITY}), mask});
  const Report quiet = log.flush(1).result();
  EXPECT_TRUE(quiet.alerts.empty());
  EXPECT_DOUBLE_EQ(quiet["output/a"].value, 3);

  model.probe("b", Side::input, {place(1), mask});
  model.probe("b", Side::output, {place(NAN), mask});
  EXPECT_EQ(log.flush(2).result().alerts.at(0).module, "b");
}

TEST_F(WatchedModel, AMaskIsBlamedOnlyByTheModuleThatTakesItAsItsMainInput) {
  WatchedStack model(log);
  std::int64_t step = 0;
  const auto blamed = [&](const std::function<void()>& enter_c) {
    model.probe("a", Side::output, {place(1)});
    model.probe("b", Side::output, {place(-INFINITY)});
    enter_c();
    model.probe("c", Side::output, {place(NAN)});
    return log.flush(++step).result().alerts.at(0).module;
  };
  EXPECT_EQ(blamed([] {}), "c");
  EXPECT_EQ(blamed([&] { model.probe("c", Side::input, {place(Floats{NAN, -INFINITY})}); }),
            "body");
  EXPECT_EQ(blamed([&] { model.feed("c", "a"); }), "c");
  EXPECT_EQ(blamed([&] { model.feed("c", "b"); }), "b");
}

TEST_F(WatchedModel, ABadBatchIsFoundThoughEveryBatchHasMissingLabels) {
  const auto watch = detail::watch_model(log, "", false);
  const int model = watch->add_module("", {}, ModelWatch::Role::drawn);
  for (std::int64_t step = 1; step <= 2; ++step) {
    const View features = place(step == 2 ? INFINITY : 1);
    watch->probe(model, Side::input, std::vector{features, place(NAN)});
    watch->probe(model, Side::output, {&features, 1});
    log.step(step);
  }
  watch->probe(model, Side::output, std::vector{place(NAN)});
  const Alert alert = log.flush(3).result().alerts.at(0);
  EXPECT_EQ(std::tie(alert.step, alert.phase, alert.nan_count, alert.inf_count),
            std::tuple(2, "input", 0, 1));
}

TEST_F(WatchedModel, AScalersOverflowsAreCountedAndItsScaleIsTakenOut) {
  WatchedStack model(log, {"a"}, true);
  const View scale = place(1024);
  for (std::int64_t step = 1; step <= 4; ++step) {
    const float gradient = step % 2 == 0 ? INFINITY : 3 * 1024;
    model.probe("a", Side::output_grad, {place(Floats{gradient, 3 * 1024})}, &scale);
    model.gradients(gradient, 1, &scale);
    log.step(step);
  }
  const Report report = log.flush(4).result();
  EXPECT_TRUE(report.alerts.empty());
  EXPECT_DOUBLE_EQ(report["grad/overflows"].value, 2);
  EXPECT_DOUBLE_EQ(report["grad/total"].value, 3);
  EXPECT_DOUBLE_EQ(report["output_grad/a"].value, 3);
}

TEST_F(WatchedModel, DriftIsToldOnceUntilTheCopiesHaveBeenEqual) {
  WatchedStack model(log);
  const float odd = log.rank() == last_rank ? std::nextafter(1.0F, 2.0F) : 1;
  std::int64_t step = 0;
  for (const float weight : {1.0F, odd, odd, 1.0F, 1.0F, odd}) {
    model.gradients(1, weight);
    log.flush(++step);
  }
  log.close();
  if (!log.is_primary()) return;
  std::vector<std::int64_t> steps;
  for (const Incident& incident : sink->incidents) {
    EXPECT_EQ(std::tie(incident.kind, incident.name), std::tuple("drift", "a.w"));
    EXPECT_THAT(incident.ranks, ElementsAre(last_rank));
    steps.push_back(incident.step);
  }
  EXPECT_EQ(steps, (last_rank > 0 ? std::vector<std::int64_t>{2, 6} : std::vector<std::int64_t>{}));
}

}  // namespace
}  // namespace rankmeter::testing
