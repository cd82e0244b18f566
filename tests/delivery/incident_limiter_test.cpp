#include "delivery/incident_limiter.hpp"

#include <gtest/gtest.h>

#include <random>

namespace rankmeter::detail {
namespace {

using namespace std::chrono_literals;

/// Two at once, and one more each minute.
class Limiter : public ::testing::Test {
 protected:
  static std::string messages(const IncidentLimiter::Occurrences& told) {
    std::string text;
    for (const Occurrence& one : told) text += (text.empty() ? "" : ", ") + one.incident.message;
    return text;
  }
  std::string admit(const std::string& kind, int step, Seconds now = 0s) {
    return messages(limiter.admit({{.kind = kind, .message = kind + std::to_string(step)}}, now));
  }

  IncidentLimiter limiter{{2, 60s}};
};

TEST_F(Limiter, TellsTheLatestOfAStormWhenItsTurnComesAndCountsTheRest) {
  EXPECT_EQ(admit("new", 1), "new1");
  EXPECT_EQ(admit("new", 2), "new2");
  for (int step = 3; step <= 9; ++step) EXPECT_EQ(admit("new", step), "");
  EXPECT_EQ(admit("other", 1), "other1");
  EXPECT_EQ(limiter.next_release(), 60s);
  EXPECT_EQ(messages(limiter.release(59s)), "");
  EXPECT_EQ(messages(limiter.release(60s)), "new9 (6 more of this kind were left out)");
  EXPECT_EQ(limiter.next_release(), std::nullopt);
  EXPECT_EQ(admit("new", 10, 119s), "");
  EXPECT_EQ(admit("new", 11, 120s), "new11 (1 more of this kind was left out)");
}

TEST_F(Limiter, TheStallThatNeverEndsIsTheLastWord) {
  for (int step = 1; step <= 5; ++step) {
    EXPECT_EQ(admit("stall", step).empty(), step > 2);
    EXPECT_EQ(admit("recovered", step).empty(), step > 2);
  }
  admit("stall", 6);
  EXPECT_EQ(messages(limiter.release(60s)), "stall6 (3 more of this kind were left out)");
  EXPECT_EQ(admit("recovered", 6, 60s), "recovered6");
}

TEST_F(Limiter, ALossThatWasHeldIsToldBeforeItsEnd) {
  for (int step = 1; step <= 3; ++step) admit("lost", step);
  EXPECT_EQ(admit("rejoined", 4), "lost3, rejoined4");
  EXPECT_EQ(admit("lost", 5), "");
  EXPECT_EQ(admit("rejoined", 6), "");
  EXPECT_EQ(messages(limiter.release(Seconds::max())), "lost5, rejoined6");
}

TEST_F(Limiter, BeginningsAndEndsAlternateWithinTheRateAtAnyPace) {
  std::mt19937 random(1);
  Seconds now{};
  int told = 0;
  const auto check = [&](const IncidentLimiter::Occurrences& occurrences) {
    for (const Occurrence& one : occurrences) {
      ASSERT_EQ(one.incident.kind, told++ % 2 == 0 ? "stall" : "recovered");
    }
  };
  for (int i = 0; i < 10000; ++i) {
    now += Seconds(random() % 20);
    if (random() % 2 == 0) check(limiter.release(now));
    check(limiter.admit({{.kind = i % 2 == 0 ? "stall" : "recovered"}}, now));
  }
  check(limiter.release(Seconds::max()));
  EXPECT_EQ(told % 2, 0);
  EXPECT_NEAR(told / 2.0, now / 60s, 4);
}

}  // namespace
}  // namespace rankmeter::detail
