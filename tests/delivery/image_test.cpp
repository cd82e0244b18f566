#include "delivery/image.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace rankmeter::detail {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Image, AMalformedOneIsMisuseThatNamesItAndTheRemedy) {
  const float pixel = 0;
  const View floats = host_view(&pixel, 1);
  const auto expect_refused = [](const View& view, const std::string& reason) {
    EXPECT_THAT([&] { check_image("cat", view); },
                ThrowsMessage<std::invalid_argument>(
                    ::testing::AllOf(HasSubstr("image cat"), HasSubstr(reason))));
  };
  expect_refused(floats.with_shape({}), "HWC");
  expect_refused(floats.with_shape({9}), "HWC");
  expect_refused(floats.with_shape({2, 8, 8}), "(2, 8, 8)");
  expect_refused(floats.with_shape({1, 1, 3, 8, 8}), "HWC");
  expect_refused(floats.with_shape({0, 3, 8, 8}), "no pixels");
  expect_refused(host_view(nullptr, DType::uint8, 1).with_shape({8, 8}), "no pixels");
  expect_refused(host_view(&pixel, DType::int32, 1).with_shape({8, 8}), "uint8");
  expect_refused(floats.with_shape({1, 100'000}), "scale it down");
  expect_refused(floats.with_shape({10'000, 10'000}), "scale it down");
  expect_refused(floats.with_shape({INT64_MAX, 1, INT64_MAX, 9}, {0, 0, 0, 0}), "scale it down");
}

TEST(Image, FloatsAreClampedAndRoundedAndNanIsBlack) {
  const std::vector<double> values{-1, 0.5, 1, 7, NAN, HUGE_VAL};
  EXPECT_THAT(to_image(host_view(values).with_shape({1, 6})).pixels,
              ::testing::ElementsAre(0, 128, 255, 255, 0, 255));
}

TEST(Image, StridesMayBeNegativeOrZero) {
  const std::vector<std::uint8_t> values{1, 2, 3};
  EXPECT_THAT(to_image(host_view(&values[2], 1).with_shape({2, 3}, {0, -1})).pixels,
              ::testing::ElementsAre(3, 2, 1, 3, 2, 1));
}

}  // namespace
}  // namespace rankmeter::detail
