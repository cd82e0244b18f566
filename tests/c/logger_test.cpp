#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <future>
#include <string>
#include <thread>

#include "rankmeter/rankmeter.h"

namespace {

using ::testing::HasSubstr;

const rankmeter_value_t one = rankmeter_number(1);

rankmeter_options_t quiet() {
  rankmeter_options_t options;
  rankmeter_options_init(&options, sizeof options);
  options.console = false;
  return options;
}

void expect_error(rankmeter_status_t status, const char* words,
                  rankmeter_status_t expected = RANKMETER_MISUSE) {
  EXPECT_EQ(status, expected);
  EXPECT_THAT(rankmeter_error_message(), HasSubstr(words));
}

#define MUST(call) ASSERT_EQ(call, RANKMETER_OK) << rankmeter_error_message()

class CLogger : public ::testing::Test {
 protected:
  void SetUp() override { open(quiet()); }
  void TearDown() override {
    rankmeter_flush_free(flush);
    rankmeter_free(log);
  }

  void open(const rankmeter_options_t& options) {
    rankmeter_free(log);
    MUST(rankmeter_open(&options, rankmeter_self(), &log));
  }

  void end_window(std::int64_t step) {
    rankmeter_flush_free(flush);
    MUST(rankmeter_flush(log, step, RANKMETER_LAST_STREAM, &flush));
    MUST(rankmeter_flush_result(flush, INFINITY, &report));
  }

  [[nodiscard]] double value_of(const char* name) const {
    const rankmeter_reading_t* reading = rankmeter_report_find(report, name);
    return reading != nullptr ? reading->value : NAN;
  }

  rankmeter_logger_t* log = nullptr;
  rankmeter_flush_t* flush = nullptr;
  const rankmeter_report_t* report = nullptr;
};

TEST_F(CLogger, WritesNumbersViewsWeightsAndVectors) {
  const std::array<float, 3> values{1, 2, 6};
  const std::array<bool, 3> mask{true, false, true};
  const rankmeter_value_t view = rankmeter_host_view(values.data(), RANKMETER_FLOAT32, 3);
  MUST(rankmeter_write(log, "mean", rankmeter_number(11), one));
  MUST(rankmeter_write(log, "mean", view, rankmeter_number(3)));
  MUST(
      rankmeter_write(log, "masked", view, rankmeter_host_view(mask.data(), RANKMETER_BOOLEAN, 3)));
  MUST(rankmeter_write_each(log, "each", view, one));
  end_window(7);

  EXPECT_EQ(std::tuple(report->step, report->partial, report->meter_count),
            std::tuple(7, false, 5));
  const rankmeter_reading_t& mean = *rankmeter_report_find(report, "mean");
  EXPECT_EQ(std::tuple(mean.value, mean.count, mean.weight, mean.min, mean.max),
            std::tuple(3.8, 4, 10, 1, 11));
  EXPECT_EQ(value_of("masked"), 3.5);
  EXPECT_EQ(value_of("each/2"), 6);
  EXPECT_STREQ(report->meters[0]->name, "each/0");
  EXPECT_EQ(rankmeter_report_find(report, "each"), nullptr);
}

TEST_F(CLogger, EachKindIsTheOneOfItsName) {
  const std::array<double, 2> values{3, -4};
  const std::array expected{std::pair(RANKMETER_KIND_MEAN, -0.5),
                            std::pair(RANKMETER_KIND_SUM, -1.0),
                            std::pair(RANKMETER_KIND_MIN, -4.0),
                            std::pair(RANKMETER_KIND_MAX, 3.0),
                            std::pair(RANKMETER_KIND_RMS, std::sqrt(12.5)),
                            std::pair(RANKMETER_KIND_STD, 3.5),
                            std::pair(RANKMETER_KIND_NORM, 5.0)};
  for (const auto& [kind, value] : expected) {
    rankmeter_meter_options_t options;
    rankmeter_meter_options_init(&options, sizeof options);
    options.kind = kind;
    rankmeter_meter_t* meter = nullptr;
    MUST(rankmeter_meter(log, std::to_string(kind).c_str(), &options, &meter));
    MUST(rankmeter_meter_write(meter, rankmeter_host_view(values.data(), RANKMETER_FLOAT64, 2),
                               one));
  }
  end_window(1);
  for (const auto& [kind, value] : expected) {
    EXPECT_DOUBLE_EQ(value_of(std::to_string(kind).c_str()), value) << kind;
  }
}

TEST_F(CLogger, AMeterHasOneHandle) {
  std::array<rankmeter_meter_t*, 2> handles{};
  for (rankmeter_meter_t*& handle : handles) MUST(rankmeter_meter(log, "loss", nullptr, &handle));
  EXPECT_EQ(handles[0], handles[1]);
}

TEST_F(CLogger, AStepGivesAFlushOnlyWhenItEndsAWindowAndThatOutlivesTheLogger) {
  rankmeter_options_t options = quiet();
  options.every = 2;
  options.histograms_every = 4;
  open(options);
  rankmeter_timer_t* timer = nullptr;
  MUST(rankmeter_timer(log, "time/nap", &timer));
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  MUST(rankmeter_timer_stop(timer));
  MUST(rankmeter_step(log, 1, nullptr, &flush));
  EXPECT_EQ(flush, nullptr);
  MUST(rankmeter_step(log, 2, nullptr, &flush));
  EXPECT_TRUE(rankmeter_histograms_due(log, 4) && !rankmeter_histograms_due(log, 2));
  MUST(rankmeter_close(log));
  MUST(rankmeter_close(log));
  expect_error(rankmeter_write(log, "late", one, one), "closed");
  rankmeter_free(std::exchange(log, nullptr));

  EXPECT_TRUE(rankmeter_flush_done(flush));
  MUST(rankmeter_flush_result(flush, 0, &report));
  EXPECT_GE(value_of("time/nap"), 0.002);
}

TEST_F(CLogger, ANanReachesTheReportTheCallbackAndTheStatus) {
  std::promise<std::string> heard;
  rankmeter_options_t options = quiet();
  options.on_nonfinite = RANKMETER_ON_NONFINITE_RAISE;
  options.context = &heard;
  options.on_alert = [](const rankmeter_alert_t* alert, void* context) {
    static_cast<std::promise<std::string>*>(context)->set_value(alert->message);
  };
  open(options);
  const double nan = NAN;
  MUST(rankmeter_note(log, "shard 7"));
  MUST(rankmeter_histogram(log, "weights", rankmeter_host_view(&nan, RANKMETER_FLOAT64, 1), 1,
                           true));
  end_window(1);
  ASSERT_EQ(report->alert_count, 1);
  const rankmeter_alert_t& alert = *report->alerts[0];
  EXPECT_EQ(
      std::tuple(std::string(alert.meter), std::string(alert.note), alert.step, alert.nan_count),
      std::tuple("weights", "shard 7", 1, 1));
  expect_error(rankmeter_close(log), alert.message, RANKMETER_NONFINITE);
  EXPECT_EQ(heard.get_future().get(), alert.message);
}

TEST_F(CLogger, AStallReachesTheCallback) {
  std::promise<std::string> heard;
  rankmeter_options_t options = quiet();
  options.stall_after = 0.1;
  options.context = &heard;
  options.on_incident = [](const rankmeter_incident_t* incident, void* context) {
    auto* promise = static_cast<std::promise<std::string>*>(context);
    if (std::string(incident->kind) == "stall") promise->set_value(incident->message);
  };
  open(options);
  MUST(rankmeter_step(log, 1, nullptr, nullptr));
  EXPECT_THAT(heard.get_future().get(), HasSubstr("no step for"));
  MUST(rankmeter_close(log));
}

TEST_F(CLogger, MisuseIsACodeWithAMessageAndChangesNothing) {
  expect_error(rankmeter_write(nullptr, "a", one, one), "log is null");
  expect_error(rankmeter_write(log, nullptr, one, one), "name is null");
  expect_error(rankmeter_write(log, "a", one, {}), "rankmeter_number");
  expect_error(rankmeter_write(log, "a", rankmeter_host_view(&one, 256, 1), one), "dtype is 256");
  expect_error(rankmeter_write(log, "a", rankmeter_host_view(nullptr, RANKMETER_INT8, 1), one),
               "null pointer");
  expect_error(rankmeter_write(log, "a", rankmeter_host_view(&one, RANKMETER_INT8, SIZE_MAX), one),
               "negative size");
  expect_error(rankmeter_meter_write(nullptr, one, one), "meter is null");
  expect_error(rankmeter_timer(log, "t", nullptr), "timer is null");
  rankmeter_timer_t* timer = nullptr;
  expect_error(rankmeter_device_timer(log, "t", RANKMETER_LAST_STREAM, &timer), "name the stream");
  expect_error(
      rankmeter_write(log, "a",
                      rankmeter_device_view(&one, RANKMETER_INT8, 1, RANKMETER_LAST_STREAM), one),
      "name the stream");
  expect_error(rankmeter_timer_stop(nullptr), "timer is null");
  expect_error(rankmeter_note(log, nullptr), "text is null");
  expect_error(rankmeter_flush_result(nullptr, 1, &report), "flush is null");
  const rankmeter_meter_options_t zeroed{};
  expect_error(rankmeter_meter(log, "a", &zeroed, nullptr), "rankmeter_meter_options_init");
  end_window(2);
  EXPECT_EQ(report->meter_count, 0);
  expect_error(rankmeter_step(log, 1, nullptr, nullptr), "step");
  std::thread([] { EXPECT_STREQ(rankmeter_error_message(), ""); }).join();

  rankmeter_health_t health;
  expect_error(rankmeter_health(log, &health, 8), "size is 8");
  MUST(rankmeter_health(log, &health, sizeof health));
  EXPECT_EQ(std::tuple(health.transport, health.connected, health.dropped),
            std::tuple(RANKMETER_TRANSPORT_HOST, true, 0));
}

TEST_F(CLogger, AnOpeningThatFailsSaysWhyAndGivesNoLogger) {
  const auto attempt = [](const auto& change, rankmeter_communicator_t* ranks = rankmeter_self()) {
    rankmeter_options_t options = quiet();
    change(options);
    auto* opened = reinterpret_cast<rankmeter_logger_t*>(&options);
    const rankmeter_status_t status = rankmeter_open(&options, ranks, &opened);
    EXPECT_EQ(opened, nullptr);
    return status;
  };
  expect_error(attempt([](auto& options) { options = {}; }), "rankmeter_options_init");
  expect_error(attempt([](auto& options) { options.size += 8; }), "no older");
  expect_error(attempt([](auto& options) { options.transport = 3; }), "transport is 3");
  expect_error(attempt([](auto& options) { options.timeout = 0; }), "timeout");
  expect_error(attempt([](auto& options) { options.dir = "/dev/null/run"; }), "cannot write",
               RANKMETER_FAILURE);
  EXPECT_NE(attempt([](auto&) {}, rankmeter_nccl(nullptr)), RANKMETER_OK);
}

}  // namespace
