// Misuse, limits and threads.
#include <gmock/gmock.h>

#include <cmath>
#include <thread>

#include "meters/meter_table.hpp"
#include "support/one_process.hpp"

namespace rankmeter::testing {
namespace {

TEST_F(OneProcess, MisuseNamesTheMeterAndChangesNothing) {
  const std::array<float, 2> two = {1, 2};
  log.meter("peak", {.kind = Kind::max});
  refused("empty", [&] { log.write("", 1); });
  refused("a\\xff is not valid UTF-8", [&] { log.write("a\xff", 1); });
  refused("shorten it to 1024", [&] { log.meter(std::string(1025, 'x')); });
  refused("meter x was given the weight -1", [&] { log.write("x", 1, -1); });
  refused("meter x was given the weight nan", [&] { log.write("x", 1, std::nan("")); });
  refused("meter x was given a weight of 2", [&] { log.write("x", 1, host_view(two)); });
  refused("meter peak takes no weight", [&] { log.write({{"x", 1}, {"peak", 1}}, 2); });
  refused("meter peak exists with kind=max", [&] { log.meter("peak", {}); });
  refused("x has a null pointer", [&] { log.write("x", host_view<float>(nullptr, 1)); });
  refused("pass `device`", [&] { log.write("x", device_view(two.data(), 1, nullptr)); });
  refused("pass `device`", [&] { (void)log.timer("x", nullptr); });
  refused("scalar x was given 2", [&] { log.scalar("x", host_view(two), 1); });
  refused("image x was given a number", [&] { log.image("x", 1, 1); });
  refused("text of x is not valid", [&] { log.text("x", "\xc0\x80", 1); });
  refused("empty", [&] { log.hparams({{"", true}}); });

  log.meter("x", {.kind = Kind::sum}).write(3);  // So none of the above made it.
  const Report report = log.flush(1).result();
  EXPECT_EQ(report.meters.size(), 1U);
  EXPECT_EQ(report["x"].value, 3);
  refused("no rank wrote meter y", [&] { report["y"]; });
}

TEST_F(OneProcess, AnOverflowingWeightIsNotAMeanOfZero) {
  log.write("x", 1e-300, 1.5e308);
  log.write("x", 1e-300, 1.5e308);
  EXPECT_TRUE(std::isnan(log.flush(1).result()["x"].value));
  EXPECT_EQ(job.warnings_with("overflowed"), 1);
}

TEST(Scale, MetersAndHistogramsPastTheLimitsAreRefused) {
  ThreadRanks job(1);
  Logger log = job.open();
  for (std::size_t i = 0; i < detail::max_meters; ++i) log.write(std::to_string(i), 1);
  EXPECT_THROW(log.write("one more", 1), std::invalid_argument);
  for (int i = 0; i < 16'385; ++i) log.histogram("h", 1, 1);
  EXPECT_EQ(log.health().dropped, 1);
  EXPECT_EQ(log.flush(1).result().meters.size(), detail::max_meters);
}

TEST_F(OneProcess, ThreadsThatMakeTheSameMetersAtOnceGetOneOfEach) {
  constexpr int names = 300;
  ThreadRanks(4).run([&](int /*thread*/) {
    for (int i = 0; i < names; ++i) log.write(std::to_string(i), i);
  });
  const Report report = log.flush(1).result();
  ASSERT_EQ(report.meters.size(), names);
  for (const auto& [name, reading] : report.meters) {
    EXPECT_EQ(std::pair(reading.value, reading.count), std::pair(std::stod(name), std::int64_t{4}));
  }
}

}  // namespace
}  // namespace rankmeter::testing
