#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "sinks/jsonl/json.hpp"
#include "sinks/tensorboard/crc32c.hpp"

namespace rankmeter::detail {
namespace {

TEST(Crc32c, GivesTheStandardCheckValues) {
  EXPECT_EQ(crc32c("123456789"), 0xe3069283);
  EXPECT_EQ(crc32c(std::string(32, '\0')), 0x8a9136aa);
}

TEST(Crc32c, IsTheSameOnEveryProcessorAtAnyLengthAndAlignment) {
  std::mt19937 random(1);
  std::string bytes(100, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (std::size_t begin = 0; begin < 8; ++begin) {
    for (std::size_t size = 0; size < 90; ++size) {
      const std::string_view part = std::string_view(bytes).substr(begin, size);
      ASSERT_EQ(crc32c(part), portable_crc32c(part));
    }
  }
}

TEST(JsonLine, WritesNullForWhatIsNotFiniteAndLeavesOutWhatIsUnknown) {
  JsonLine line;
  line.add("a", HUGE_VAL).open("b").close().add_known("c", std::optional<int>()).add("d", "{");
  EXPECT_EQ(line.add("e", true).finish(), R"({"a":null,"b":{},"d":"{","e":true})");
}

TEST(JsonNumber, GivesTheShortestDigitsOfWholeNumbersToo) {
  for (const auto& [number, text] : {std::pair(1.0, "1"),
                                     {-0.0, "-0"},
                                     {2.5, "2.5"},
                                     {1e15 - 1, "999999999999999"},
                                     {1e15 - 0.5, "999999999999999.5"},
                                     {1e16, "1e+16"},
                                     {-2.2250738585072014e-308, "-2.2250738585072014e-308"}}) {
    EXPECT_EQ(JsonNumber(number).text(), text);
  }
}

TEST(JsonLine, StaysValidAndOnOneLineForAnyBytes) {
  EXPECT_EQ(JsonLine().add("\"\\\n\xe2\x80\xa8é", "\xff").finish(),
            R"({"\"\\\u000a\u2028é":"\\xff"})");
}

}  // namespace
}  // namespace rankmeter::detail
