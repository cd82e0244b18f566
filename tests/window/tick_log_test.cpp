#include "window/tick_log.hpp"

#include <gmock/gmock.h>

#include <random>

namespace rankmeter::testing {
namespace {

TEST(TickLog, GivesEachTicksStepAndStaysExactForRecentOnesPastItsLimit) {
  std::mt19937 random(3);
  detail::TickLog log;
  std::vector<std::int64_t> steps = {10};
  const auto extend = [&](std::size_t ticks) {
    while (steps.size() <= ticks) {
      log.record(std::ssize(steps) - 1, steps.back());
      steps.push_back(steps.back() + static_cast<std::int64_t>(random() % 4));
    }
  };
  extend(1000);
  for (std::size_t tick = 0; tick < 1000; ++tick)
    ASSERT_EQ(log.step_at(static_cast<double>(tick)), steps[tick]);
  EXPECT_EQ(log.step_at(-1), 10);
  extend(200'000);
  EXPECT_EQ(log.step_at(199'990), steps[199'990]);
  EXPECT_NEAR(static_cast<double>(log.step_at(500)), static_cast<double>(steps[500]), 100);
}

}  // namespace
}  // namespace rankmeter::testing
