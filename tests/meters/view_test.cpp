#include "rankmeter/view.hpp"

#include <gmock/gmock.h>

#include <vector>

namespace rankmeter::testing {
namespace {

TEST(View, DimensionsPastTheLimitAreJoinedWhereTheyAreContiguous) {
  const std::vector<float> values(1024);
  const std::vector<std::int64_t> shape(10, 2);
  EXPECT_EQ(host_view(values).with_shape(shape).size(), 1024);
  EXPECT_THROW((void)host_view(values).with_shape(shape, std::vector<std::int64_t>(10, 3)),
               std::invalid_argument);
}

}  // namespace
}  // namespace rankmeter::testing
