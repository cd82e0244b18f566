#include "incidents/verdict.hpp"

#include <gmock/gmock.h>

namespace rankmeter::testing {
namespace {

using detail::Position;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// So many ranks at one place, whose hosts are not known.
class Verdicts : public ::testing::Test {
 protected:
  void fill(int size, const std::string& timer) {
    for (int rank = 0; rank < size; ++rank) {
      positions[rank] = {.state = Position::State::stuck, .step = 1207, .timer = timer};
    }
  }
  [[nodiscard]] Incident verdict(int size = 0) const {
    const detail::Hosts hosts(-1, -1);
    return judge(positions, std::max(size, static_cast<int>(positions.size())), 120, hosts)
        .incident;
  }

  std::map<int, Position> positions;
};

TEST_F(Verdicts, ReadAsDocumented) {
  fill(64, "time/backward");
  positions[5].timer = "time/data";
  positions[5].frames.own = "loader.py:88 in read_shard";
  EXPECT_EQ(verdict().message,
            "no step for 120 s: rank 5 (unknown) is in time/data at step 1207, loader.py:88 in "
            "read_shard; the other 63 are in time/backward");
}

TEST_F(Verdicts, NeedNoTimer) {
  fill(3, "");
  for (auto& [rank, at] : positions) at.frames.own = rank == 1 ? "a.py:1 in f" : "a.py:9 in g";
  EXPECT_THAT(verdict().ranks, ElementsAre(1));
  EXPECT_THAT(verdict().message, HasSubstr("the other 2 are at step 1207, a.py:9 in g"));
}

TEST_F(Verdicts, NameTheOneGpuThatDoesNotWait) {
  fill(4, "");
  for (auto& [rank, at] : positions) at.gpu_busy = rank != 3;
  EXPECT_THAT(verdict().ranks, ElementsAre(3));
}

TEST_F(Verdicts, SpareRanksWhoseHostsHaveOnlyRunAhead) {
  fill(8, "backward");
  positions[1].step = 1206;
  positions[6].step = positions[7].step = 1208;
  EXPECT_THAT(verdict().ranks, ElementsAre(1));
  EXPECT_EQ(verdict().step, 1206);
}

TEST_F(Verdicts, NameARankThatHasRunOutOfData) {
  fill(4, "backward");
  positions[2] = {.state = Position::State::closing};
  EXPECT_THAT(verdict().message, HasSubstr("rank 2 (unknown) is in close"));
  EXPECT_THAT(verdict().ranks, ElementsAre(2));
  EXPECT_EQ(verdict().step, 1207);
}

TEST_F(Verdicts, ListEveryGroupOnATieThatNothingBreaks) {
  fill(4, "left");
  positions[2].timer = positions[3].timer = "right";
  EXPECT_THAT(verdict().ranks, IsEmpty());
  EXPECT_EQ(verdict().message,
            "no step for 120 s: ranks 0 and 1 (unknown) are in left at step 1207; ranks 2 and 3 "
            "(unknown) are in right at step 1207");
}

TEST_F(Verdicts, BlameNobodyWhenAllAreAtOnePlace) {
  fill(4, "save\n");
  EXPECT_THAT(verdict().ranks, IsEmpty());
  EXPECT_THAT(verdict().message, HasSubstr("all 4 ranks are in save\\x0a at step 1207"));
}

TEST_F(Verdicts, NameSixteenCulpritsAtMost) {
  fill(100, "backward");
  EXPECT_EQ(verdict(120).ranks.size(), 16U);
  EXPECT_THAT(verdict(120).message, HasSubstr("114, 115 (unknown) and 4 more are silent"));
}

}  // namespace
}  // namespace rankmeter::testing
