#include "base/text.hpp"

#include <gmock/gmock.h>

#include <random>

namespace rankmeter::testing {
namespace {

TEST(Text, OnlyWellFormedUtf8IsValidAndAnyBytesBecomePrintable) {
  EXPECT_TRUE(detail::is_utf8("é損失🙂{}%s"));
  for (const char* bad : {"\x80", "\xc1\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe6\x90"}) {
    EXPECT_FALSE(detail::is_utf8(bad));
  }
  EXPECT_EQ(detail::printable("é\x1b[2J\n\xc2\x9b"), "é\\x1b[2J\\x0a\\u009b");
  std::mt19937 random(5);
  for (int i = 0; i < 2000; ++i) {
    std::string bytes(random() % 8, ' ');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string shown = detail::printable(bytes);
    ASSERT_TRUE(detail::is_utf8(shown));
    ASSERT_EQ(detail::printable(shown), shown);
  }
}

}  // namespace
}  // namespace rankmeter::testing
