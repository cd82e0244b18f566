// The expected lines are those that the original loggers print for the same values and times.
// Where one of their bugs changes a field, a comment derives the right value.
#include "presets/format.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <map>

#include "presets/fields.hpp"
#include "presets/numbers.hpp"
#include "runtime/access.hpp"

namespace rankmeter::detail::presets {
namespace {

using testing::Contains;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Not;
using testing::Pair;
using testing::StartsWith;

/// Everything that a preset puts out, on one page.
struct Transcript : Sink {
  explicit Transcript(const Options& options) : format(make_format(options)) {}
  void on_report(const Report& report) override { format->on_report(report, page); }
  void on_close(const Progress& progress) override { format->on_close(progress, page); }

  std::unique_ptr<Format> format;
  Page page;
};

/// A real logger on a fake clock.
class Trainer {
 public:
  explicit Trainer(Options options)
      : transcript_(options.preset ? std::make_shared<Transcript>(options) : nullptr),
        log(open(std::move(options))) {}

  void pass(double seconds) { now_ = now_ + seconds; }
  void step(std::int64_t step, double seconds) {
    pass(seconds);
    if (const auto flush = log.step(step)) std::ignore = flush->result();
  }
  const std::vector<std::string>& lines() { return page().lines; }
  const std::vector<std::string>& warnings() { return page().warnings; }
  std::vector<std::string> records(std::string_view file) {
    std::vector<std::string> lines;
    for (const auto& record : page().records) {
      if (record.file == file) lines.push_back(record.line);
    }
    return lines;
  }
  std::map<std::int64_t, double> points(std::string_view tag) {
    std::map<std::int64_t, double> points;
    for (const Scalar& scalar : page().scalars) {
      if (scalar.name == tag) points[scalar.step] = scalar.value;
    }
    return points;
  }

 private:
  Logger open(Options options) {
    if (transcript_) options.sinks = {transcript_};
    options.console = false;
    options.device = no_device;
    options.gpu_memory = [] { return GpuMemory{7'654'321'000, 8192LL << 20, 8000LL << 20}; };
    Backends backends = default_backends();
    backends.clock.steady = [this] { return Seconds(now_.load()); };
    return Access::open(std::move(options), nullptr, std::move(backends));
  }
  const Page& page() {
    log.close();
    return transcript_->page;
  }

  std::atomic<double> now_ = 0;
  std::shared_ptr<Transcript> transcript_;

 public:
  Logger log;
};

TEST(Numbers, AreSpeltAsInPython) {
  const std::map<double, std::string> spellings{{3, "3.0"},      {1e-4, "0.0001"},
                                                {3e-5, "3e-05"}, {1e15, "1000000000000000.0"},
                                                {1e16, "1e+16"}, {-HUGE_VAL, "-inf"}};
  for (const auto& [value, text] : spellings) EXPECT_EQ(pyfloat(value), text);
  EXPECT_EQ(pyfloat(-Reading::none), "nan");
  EXPECT_EQ(round5(1.000005), 1.00001);
  EXPECT_EQ(round5(2.000005), 2.0);  // Its double lies below the tie.
  EXPECT_EQ(clock_time(0), "0:00:00");
  EXPECT_EQ(clock_time(3661.9), "1:01:01");
  EXPECT_EQ(clock_time(86400), "1 day, 0:00:00");
  EXPECT_EQ(duration(0), "0ms");
  EXPECT_EQ(duration(0.0004), "000ms");
  EXPECT_EQ(duration(61.005), "01m 01s 005ms");
  EXPECT_EQ(duration(3600), "01h");
  EXPECT_EQ(duration(90061.001), "25h 01m 01s 001ms");
}

TEST(Fields, EscapeJsonAsPythonDoes) {
  Fields fields;
  fields.add_text("é\"", "σ\n😀\x01");
  EXPECT_EQ(fields.json(), R"({"\u00e9\"": "\u03c3\n\ud83d\ude00\u0001"})");
}

TEST(Vissl, WritesTheOriginalsLineJsonAndTags) {
  Trainer run(
      {.total_steps = 500'000, .preset = Preset("vissl", {.window = 50, .batch_size = 64})});
  run.log.progress({.epoch = 0});
  for (int i = 0; i <= 200; ++i) {
    run.log.write({{"loss", i == 200 ? 2.3456789 : 9}, {"lr", 0.0123456}, {"weight_decay", 1e-4}});
    run.step(i, i <= 100 ? 0.5 : 0.25);
  }
  // VISSL counts the finished step as still to come. 499,799 are: at 0.375 s that is 187,424.6 s,
  // not its 4:03:45, and at 0.25 s it is 124,949.75 s, not its 10:42:30.
  EXPECT_EQ(run.lines().back(),
            "Rank: 0; [ep: 0] iter: 200; lr: 0.01235; loss: 2.34568; btime(ms): 375; "
            "eta: 2 days, 4:03:44; peak_mem(M): 7299; weight_decay: 0.0001; "
            "btime(50iters)(ms): 250; rolling_eta: 1 day, 10:42:29;");
  EXPECT_EQ(run.records("stdout.json").back(),
            R"json({"Rank": 0, "ep": 0, "iter": 200, "lr": 0.01235, "loss": 2.34568, )json"
            R"json("btime(ms)": 375, "eta": "2 days, 4:03:44", "peak_mem(M)": 7299, )json"
            R"json("weight_decay": 0.0001, "btime(50iters)(ms)": 250, )json"
            R"json("rolling_eta": "1 day, 10:42:29"})json");
  EXPECT_EQ(run.lines()[0],
            "Rank: 0; [ep: 0] iter: 0; lr: 0.01235; loss: 9.0; peak_mem(M): 7299; "
            "weight_decay: 0.0001;");
  EXPECT_THAT(run.lines()[1], testing::EndsWith("; max_iterations: 500000;"));
  EXPECT_EQ(run.lines().size(), 32);  // 0, 1, 5, …, 100, 110, …, 200

  EXPECT_THAT(run.points("Training/Loss"), Not(Contains(Key(1))));
  EXPECT_EQ(run.points("Training/Loss")[200], 2.3456789);
  EXPECT_EQ(run.points("Training/Learning_rate")[200], 0.0123456);
  EXPECT_EQ(run.points("Speed/Batch_processing_time_ms")[200], 375);
  EXPECT_EQ(run.points("Speed/img_per_sec_per_gpu")[200], 170);
  EXPECT_EQ(run.points("Speed/ETA_hours")[200], 187'424.625 / 3600);
  EXPECT_NEAR(run.points("Memory/Peak_GPU_Memory_allocated_MiB")[200], 7299.7293, 1e-4);
  EXPECT_EQ(run.points("Memory/Peak_GPU_Memory_reserved_MiB")[200], 8192);
  EXPECT_EQ(run.points("Memory/Current_GPU_Memory_reserved_MiB")[200], 8000);
}

TEST(Vissl, ShowsSmallRatesGroupsAndNonFiniteValues) {
  Trainer run({.total_steps = 1000, .resume_step = 108, .preset = "vissl"});
  run.step(109, 1);
  run.log.write({{"lr/0", 0.1}, {"lr/1", 0.2}, {"weight_decay", 4e-6}, {"loss", Reading::none}});
  run.log.write("loss.aux", 0.123456789);
  run.step(110, 0.0005);
  EXPECT_THAT(run.records("stdout.json"),
              ElementsAre(R"json({"Rank": 0, "iter": 110, "lr": [0.1, 0.2], "loss": null, )json"
                          R"json("btime(ms)": 0.5, "eta": "0:00:00", "peak_mem(M)": 7299, )json"
                          R"json("weight_decay": 4e-06, "loss.aux": 0.123456789, )json"
                          R"json("max_iterations": 1000, "nonfinite": 1})json"));
  EXPECT_THAT(run.points("Training/Learning_rate"), ElementsAre(Pair(110, 0.1)));
  EXPECT_THAT(run.points("Training/Loss"), ElementsAre());
}

TEST(Vissl, WritesEachPhasesMetersAtItsEnd) {
  Trainer run({.preset = Preset("vissl", {.steps_per_epoch = 4})});
  for (int i = 0; i < 8; ++i) {
    run.log.write("train/accuracy/top_1/0", i);
    run.step(i, 1);
    if (i != 3) continue;
    run.log.write("test/accuracy/top_1/0", 30.5);
    run.log.flush(i);
  }
  EXPECT_THAT(run.points("Training/accuracy_top_1_Output_0"),
              ElementsAre(Pair(0, DoubleNear(1.5, 1e-12)), Pair(1, DoubleNear(5.5, 1e-12))));
  EXPECT_THAT(run.points("Testing/accuracy_top_1_Output_0"), ElementsAre(Pair(0, 30.5)));
  EXPECT_THAT(run.records("metrics.json"),
              ElementsAre(StartsWith(R"({"iteration": 4, "phase_idx": 0, "train_accuracy": )"),
                          R"({"iteration": 4, "phase_idx": 1, "test_accuracy": )"
                          R"({"top_1": {"0": 30.5}}, "train_phase_idx": 0})",
                          StartsWith(R"({"iteration": 8, "phase_idx": 2, )")));
}

TEST(Vissl, LeavesOutTrainingPhasesWhoseBoundsItCannotKnow) {
  Trainer run({.preset = "vissl"});
  for (int i = 0; i < 434; ++i) {
    run.log.progress({.epoch = i / 217});
    run.log.write("train/accuracy/top_1/0", i < 217 ? 0 : 100);
    run.step(i, 1);
  }
  run.log.write("test/accuracy/top_1/0", 30.5);
  run.log.flush(433);
  EXPECT_THAT(run.points("Training/accuracy_top_1_Output_0"), ElementsAre());
  EXPECT_THAT(run.records("metrics.json"),
              ElementsAre(StartsWith(R"({"iteration": 434, "phase_idx": 2, "test_accuracy")")));
  EXPECT_THAT(run.warnings(), Contains(HasSubstr("Give the preset steps_per_epoch")));
}

TEST(Vissl, AnEpochOfAnyLengthHasItsOwnMeanAndATestMayComeFirst) {
  Trainer run({.preset = Preset("vissl", {.steps_per_epoch = 217})});
  run.log.write("test/accuracy/top_1/0", 1);
  run.log.flush(0);
  for (int i = 0; i < 434; ++i) {
    run.log.write("train/accuracy/top_1/0", i < 217 ? 0 : 100);
    run.step(i, 1);
  }
  EXPECT_THAT(run.points("Training/accuracy_top_1_Output_0"),
              ElementsAre(Pair(0, 0), Pair(1, 100)));
  EXPECT_THAT(
      run.records("metrics.json"),
      ElementsAre(StartsWith(R"({"iteration": 0, "phase_idx": 0, "test)"),
                  StartsWith(R"({"iteration": 217,)"), StartsWith(R"({"iteration": 434,)")));
  EXPECT_THAT(run.lines()[0], HasSubstr("iter: 0;"));
  EXPECT_THAT(run.warnings(), ElementsAre());
}

TEST(CorePytorchUtils, WritesTheOriginalsLines) {
  for (const bool by_epoch : {true, false}) {
    PresetOptions options{.losses = {"loss_cls", "loss_box"}};
    if (by_epoch) options.steps_per_epoch = 1000;
    Trainer run({.total_steps = 10'000, .preset = Preset("core-pytorch-utils", options)});
    for (int i = 0; i < 50; ++i) {
      run.log.write({{"loss_cls", 2 - 0.01 * i}, {"loss_box", 0.123456}});
      run.log.write({{"iter_time", 0.25}, {"data_time", 0.0125}, {"lr", i < 49 ? 1 : 0.0123456}});
      run.step(i, 15.9 / 50);
    }
    // The original has two stray spaces after data_time.
    EXPECT_THAT(run.lines(),
                ElementsAre(std::string(by_epoch ? "Epoch: [0][49/999]" : "Iter: [49/9999]") +
                                "  ETA: 0:41:27  total_loss: 1.728  loss_cls: 1.605  "
                                "loss_box: 0.1235  iter_time: 0.2500  data_time: 0.0125  "
                                "lr: 0.012346  max_mem: 7300M",
                            "Total training time: 0:00:15 (0:00:03 on hooks)"));
    EXPECT_THAT(run.points("loss_cls"), ElementsAre(Pair(49, DoubleNear(1.605, 1e-12))));
    EXPECT_THAT(run.points("lr"), ElementsAre(Pair(49, 0.0123456)));
  }
}

TEST(CorePytorchUtils, MeansCoverTwentyStepsWhateverThePeriodAndTheTailIsKept) {
  Trainer run({.every = 7, .total_steps = 45, .preset = "core-pytorch-utils"});
  for (int i = 0; i < 45; ++i) {
    run.log.write("loss", i);
    run.step(i, 1);
  }
  const auto points = run.points("total_loss");
  EXPECT_THAT(points, ElementsAre(Key(6), Key(13), Key(20), Key(27), Key(34), Key(41), Key(44)));
  for (const auto& [step, value] : points) {
    EXPECT_NEAR(value, (std::max<double>(step - 19, 0) + step) / 2, 1e-12) << step;
  }
  EXPECT_THAT(run.points("loss"), ElementsAre());
  EXPECT_EQ(run.lines().end()[-2],
            "Iter: [44/44]  ETA: 0:00:00  total_loss: 34.5  iter_time: 1.0000  max_mem: 7300M");
}

TEST(CorePytorchUtils, ShortEpochsPrintAndEvaluationIsNotSmoothed) {
  Trainer run({.preset = Preset("core-pytorch-utils", {.steps_per_epoch = 3})});
  for (int i = 0; i < 9; ++i) {
    run.log.write("loss", 1);
    run.step(i, 1);
    if (i % 3 != 2) continue;
    run.pass(10);
    run.log.write("held_out_loss", i);
    run.log.flush(i);
  }
  EXPECT_THAT(run.points("held_out_loss"), ElementsAre(Pair(0, 2), Pair(1, 5), Pair(2, 8)));
  EXPECT_THAT(run.lines(), ElementsAre(StartsWith("Epoch: [0][2/2]  total_loss: 1  iter"),
                                       StartsWith("Epoch: [1][2/2]"),
                                       HasSubstr("total_loss: 1  held_out_loss: 5  "),
                                       "Total training time: 0:00:39 (0:00:30 on hooks)"));
}

TEST(Totals, ATermCountsByItsShareOfTheSteps) {
  for (const int batches : {1, 3}) {  // In each step, as with accumulation or several ranks.
    Trainer utils({.preset = "core-pytorch-utils"});
    Trainer mmf({.preset = "mmf"});
    for (int i = 0; i < 100; ++i) {
      for (int batch = 0; batch < batches; ++batch) {
        for (Trainer* run : {&utils, &mmf}) {
          run->log.write("train/d/loss", 1);
          if (i % 4 == 0) run->log.write("train/d/loss_reg", 8);
        }
      }
      utils.step(i, 1);
      mmf.step(i + 1, 1);
    }
    EXPECT_THAT(utils.points("total_loss"),
                ElementsAre(Pair(49, DoubleNear(3, 1e-12)), Pair(99, DoubleNear(3, 1e-12))));
    EXPECT_THAT(mmf.lines().back(), HasSubstr("total_loss: 1.0000, train/total_loss/avg: 3.0000"));
  }
}

TEST(Totals, TermsOfEveryStepCountInFullWhateverTheirSizes) {
  Trainer run({.preset = "core-pytorch-utils"});
  for (int i = 0; i < 50; ++i) {
    for (int sample = 0; sample <= i % 7; ++sample) run.log.write("loss_tokens", 1);
    run.log.write("loss_reg", 8);
    run.step(i, 1);
  }
  EXPECT_THAT(run.points("total_loss"), ElementsAre(Pair(49, 9)));
}

TEST(CorePytorchUtils, AnEvaluationAfterAnyStepIsNoPartOfTheTotal) {
  for (const char* name : {"valid_loss", "held_out_loss"}) {
    for (const int at : {10, 29, 139}) {
      Trainer run({.preset = "core-pytorch-utils"});
      for (int i = 0; i < 150; ++i) {
        run.log.write("loss", i == 135 ? 21 : 1);
        run.step(i, 1);
        if (i != at) continue;
        run.log.write(name, 50);
        run.log.flush(i);
      }
      EXPECT_THAT(run.points("total_loss"),
                  ElementsAre(Pair(49, 1), Pair(99, 1), Pair(149, DoubleNear(2, 1e-12))));
      EXPECT_THAT(run.points("loss"), ElementsAre());
      EXPECT_THAT(run.points(name), ElementsAre(Pair(at, 50)));
    }
  }
}

TEST(CorePytorchUtils, ALossThatBeginsBeforeAFlushOfTheTrainersStillJoinsTheTotal) {
  Trainer run({.preset = "core-pytorch-utils"});
  for (int i = 0; i < 100; ++i) {
    run.log.write("loss", 1);
    if (i >= 55) run.log.write("loss_gan", 2);
    run.step(i, 1);
    if (i == 60) run.log.flush(i);
  }
  EXPECT_THAT(run.points("total_loss"), ElementsAre(Pair(49, 1), Pair(99, 3)));
}

TEST(Progress, AValidationBeforeTrainingLeavesTheStartUpOutOfTheEta) {
  for (const int start : {0, 900}) {
    Trainer run({.every = 10, .total_steps = start + 1000});
    run.pass(30);
    run.log.flush(start);
    for (int step = 1; step < 10; ++step) run.step(start + step, step == 1 ? 100 : 1);
    run.pass(1);
    EXPECT_EQ(run.log.step(start + 10)->result().progress.eta_seconds, 990);
  }
  Trainer run({.total_steps = 1000, .preset = "vissl"});
  run.log.flush(0);
  run.step(0, 100);
  run.pass(1);
  EXPECT_EQ(run.log.step(1)->result().progress.eta_seconds, 998);
}

std::string mmf_line(const PresetOptions& options, std::optional<std::int64_t> validation_every) {
  Trainer run({.total_steps = 22'000, .preset = Preset("mmf", options)});
  run.log.progress({.epoch = 1, .validation_every = validation_every, .validation_batches = 250});
  for (int u = 1; u <= 400; ++u) {
    run.log.write("train/vqa2/logit_bce", std::array{2.0, 1.5, 1.25, 0.5}[(u - 1) / 100], 32);
    run.log.write("lr", 5e-5);
    run.step(u, u <= 300 ? 1.0 / 3 : 0.2575);
  }
  EXPECT_EQ(run.points("train/total_loss")[400], 0.5);
  EXPECT_THAT(run.points("lr"), ElementsAre());
  return run.lines().back();
}

TEST(Mmf, WritesTheOriginalsLines) {
  // MMF floors the interval to 25 s and prints 4.00. 100 updates in 25.75 s are 3.88 a second.
  EXPECT_EQ(mmf_line({}, 1000),
            "progress: 400/22000, train/vqa2/logit_bce: 1.2500, train/vqa2/logit_bce/avg: 1.3125, "
            "train/total_loss: 1.2500, train/total_loss/avg: 1.3125, max mem: 7299.0, "
            "experiment: run, epoch: 1, num_updates: 400, iterations: 400, max_updates: 22000, "
            "lr: 0.00005, ups: 3.88, time: 25s 750ms, time_since_start: 02m 05s 750ms, "
            "eta: 01h 55m 52s 500ms");
  // MMF quotes its numbers. These are the same digits without the quotes.
  EXPECT_EQ(
      mmf_line({.json = true}, 1000),
      R"({"progress": "400/22000", "train/vqa2/logit_bce": 1.2500, )"
      R"("train/vqa2/logit_bce/avg": 1.3125, "train/total_loss": 1.2500, )"
      R"("train/total_loss/avg": 1.3125, "max mem": 7299.0, "experiment": "run", "epoch": 1, )"
      R"("num_updates": 400, "iterations": 400, "max_updates": 22000, "lr": 0.00005, )"
      R"("ups": 3.88, "time": "25s 750ms", "time_since_start": "02m 05s 750ms", )"
      R"("eta": "01h 55m 52s 500ms"})");
  const std::string lightning = mmf_line({.lightning = true}, {});
  EXPECT_THAT(lightning, HasSubstr("epoch: 1, iterations: 400, num_updates: 400, max_updates"));
  EXPECT_THAT(lightning, testing::EndsWith("eta: 01h 33m 46s 375ms"));
}

TEST(Mmf, ValidationShowsTheWholePassAndTheBestSoFar) {
  Trainer run({.every = 2, .total_steps = 4, .preset = "mmf"});
  for (int u = 1; u <= 4; ++u) {
    run.log.progress({.batches = 3 * u});
    run.log.write({{"train/vqa2/bce", u}, {"lr", u < 3 ? 1 : 4e-6}});
    run.step(u, 1);
    if (u % 2 != 0) continue;
    for (const int batch : {0, 1})
      run.log.write({{"val/vqa2/bce", u + batch}, {"val/vqa2/acc", 1}});
    run.pass(2.5);
    run.log.flush(u);
  }
  run.log.write("test/vqa2/bce", 7);
  run.log.flush(4);
  EXPECT_THAT(
      run.lines(),
      ElementsAre(
          HasSubstr("lr: 1.0, ups: 1.00, time: 02s,"), HasSubstr("best_update: 2"),
          HasSubstr("lr: 4e-06, ups: 1.00, time: 02s, time_since_start: 06s 500ms, eta: 0ms"),
          "progress: 4/4, val/vqa2/bce: 4.5000, val/total_loss: 4.5000, "
          "val/vqa2/acc: 1.0000, num_updates: 4, iterations: 12, max_updates: 4, "
          "val_time: 02s 500ms, best_update: 2, best_iteration: 6, "
          "best_val/total_loss: 2.500000",
          "progress: 4/4, test/vqa2/bce: 7.0000, test/total_loss: 7.0000", "Finished run in 09s"));
  EXPECT_THAT(run.points("val/total_loss"), ElementsAre(Pair(6, 2.5), Pair(12, 4.5)));
}

TEST(Mmf, TheTotalOfAlternatingDatasetsIsThatOfOneBatch) {
  Trainer run({.every = 5, .preset = "mmf"});
  for (int u = 1; u <= 5; ++u) {
    run.log.write(u % 2 == 0 ? "train/a/loss" : "train/b/loss", u % 2 == 0 ? 1 : 6);
    run.step(u, 1);
  }
  EXPECT_THAT(run.lines().back(),
              HasSubstr("train/total_loss: 6.0000, train/total_loss/avg: 4.0000"));
}

TEST(Imaginaire, WritesTheOriginalsLinesAndKeepsTheTail) {
  Trainer run({.preset = Preset("imaginaire", {.steps_per_epoch = 150})});
  for (int s = 1; s <= 230; ++s) {
    run.log.write("gen_update/total", s);
    run.step(s, s <= 100 ? 0.251235 : (1234.5 - 25.1235) / 50);
    if (s != 200) continue;
    run.log.write("FID", 31);
    run.log.flush(s);
  }
  EXPECT_THAT(run.lines(), ElementsAre("Iteration: 100, average iter time: 0.251235.",
                                       "Epoch: 0, total time: 1234.500000.",
                                       "Iteration: 200, average iter time: 24.187530.",
                                       "Iteration: 230, average iter time: 24.187530."));
  EXPECT_THAT(run.points("gen_update/total"),
              ElementsAre(Pair(100, 50.5), Pair(200, 150.5), Pair(230, 215.5)));
  EXPECT_THAT(run.points("time/epoch"), ElementsAre(Key(200), Key(230)));
  EXPECT_THAT(run.points("FID"), ElementsAre(Pair(200, 31)));
}

}  // namespace
}  // namespace rankmeter::detail::presets
