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

TEST(View, AShapeMayReachEveryElementOfARangeAndNoOther) {
  const std::vector<float> values(12);
  const auto refusal = [](const View& view, std::vector<std::int64_t> shape,
                          std::vector<std::int64_t> strides = {}) -> std::string {
    try {
      (void)view.with_shape(std::span(shape), std::span(strides));
      return "";
    } catch (const std::invalid_argument& error) {
      return error.what();
    }
  };
  const View all = host_view(values);
  EXPECT_EQ(refusal(all, {3, 4}), "");
  EXPECT_EQ(refusal(all, {2, 2}, {10, 1}), "");
  EXPECT_EQ(refusal(all, {1000, 12}, {0, 1}), "");
  EXPECT_EQ(refusal(all, {1000, 0}), "");
  EXPECT_EQ(refusal(all.with_shape({2}), {12}), "");
  EXPECT_EQ(refusal(all, {4, 4}),
            "with_shape reaches beyond its range: the shape (4, 4) needs element 15, and the range "
            "has 12");
  EXPECT_NE(refusal(all, {2, 2}, {11, 1}), "");
  EXPECT_NE(refusal(all, {2}, {-1}), "");
  EXPECT_NE(refusal(all, {3}, {INT64_MIN}), "");
  EXPECT_NE(refusal(all, {2, INT64_MAX, INT64_MAX}), "");
  EXPECT_NE(refusal(all.with_shape({2}), {13}), "");
  EXPECT_NE(refusal(host_view(std::span(values).first(4)), {5}), "");
  EXPECT_NE(refusal(host_view(std::span<const float>()), {}), "");

  View moved = all;
  moved.data = &values.back();
  EXPECT_EQ(refusal(moved, {12}, {-1}), "");
  EXPECT_NE(refusal(moved, {2}), "");
  View retyped = all;
  retyped.dtype = DType::float64;
  EXPECT_EQ(refusal(retyped, {6}), "");
  EXPECT_NE(refusal(retyped, {7}), "");
}

TEST(View, APointerSaysNothingOfTheMemoryAroundIt) {
  const std::vector<float> values(12);
  EXPECT_EQ(host_view(&values.back(), 1).with_shape({12}, {-1}).size(), 12);
  View reused = host_view(std::span(values).first(4));
  reused.data = &values[4];
  EXPECT_EQ(reused.with_shape({8}).size(), 8);
}

}  // namespace
}  // namespace rankmeter::testing
