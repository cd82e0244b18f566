#include "meters/written_set.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace rankmeter::testing {
namespace {

TEST(WrittenSet, GivesWhatAnOrderedSetWould) {
  std::mt19937 random(1);
  const auto below = [&](std::int32_t end) {
    return std::uniform_int_distribution<std::int32_t>(0, end - 1)(random);
  };
  detail::WrittenSet written;
  std::set<std::int32_t> model;
  for (int round = 0; round < 400; ++round) {
    const std::int32_t size = round % 2 == 0 ? 200 : static_cast<std::int32_t>(detail::max_meters);
    for (const std::int32_t number : {below(size), below(size), below(size), size - 1}) {
      written.insert(number);
      model.insert(number);
    }
    const std::int32_t end = round % 7 == 0 ? size : below(size + 1);
    const std::int32_t first = below(end + 1);
    EXPECT_EQ(written.take(first, end),
              std::vector(model.lower_bound(first), model.lower_bound(end)));
    model.erase(model.lower_bound(first), model.lower_bound(end));
  }
}

}  // namespace
}  // namespace rankmeter::testing
