// Writes of many tensors on the host. tests/cuda/many_test.cpp has random ones, with a device.
#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "support/recording_parts.hpp"

namespace rankmeter::testing {
namespace {

using detail::MeterState;
using detail::TensorWrite;
using ::testing::ElementsAre;

detail::Row row_of(MeterState* meter) {
  const detail::Lock lock(meter->lock);
  return meter->row;
}

class TensorWrites : public ::testing::Test, public RecordingParts {
 protected:
  TensorWrites() : RecordingParts({}) {}

  MeterState* meter(const char* name, MeterOptions options = {.kind = Kind::norm}) {
    return &meters.get(name, options);
  }
  void write(const std::vector<TensorWrite>& tensors, detail::TensorWrites shared = {}) {
    shared.tensors = tensors;
    recorder.write(shared);
  }

  const std::array<float, 5> numbers{6, -8, -INFINITY, INFINITY, NAN};
  const View finite = host_view(numbers.data(), 2);
  const View masked = host_view(numbers.data(), 3);
  const View infinite = host_view(numbers.data(), 4);
  const View all = host_view(numbers);
  MeterState* const a = meter("a");
  MeterState* const b = meter("b");
  MeterState* const total = meter("total", {.kind = Kind::norm, .each_step = true});
};

TEST_F(TensorWrites, ValuesAreUnscaledAndWeighted) {
  const double two = 2;
  const View scale = host_view(&two, 1);
  write({{.values = &finite, .meter = a, .weight = 3}, {&finite, b}, {&finite, b}},
        {.total = total, .scale = &scale});
  const detail::Row row = row_of(a);
  EXPECT_EQ(std::tuple(row.squares, row.weight, row.values.count, row.values.min, row.values.max),
            std::tuple(75, 6, 2, -4, 3));
  EXPECT_EQ(row_of(b).squares, 50);
  EXPECT_EQ(row_of(b).ticks.count, 1);
  const detail::Lock lock(total->lock);
  EXPECT_EQ(total->row.squares, 125);
  EXPECT_EQ(total->tick_rows.at(0).row.squares, 125);
}

TEST_F(TensorWrites, WithoutFiguresAFiniteTensorLeavesItsMeterUntouched) {
  write({{.values = &finite, .meter = a, .figures = false},
         {.values = &all, .meter = b, .figures = false}},
        {.total = total});
  EXPECT_FALSE(written(row_of(a)));
  EXPECT_EQ(row_of(a).ticks.count, 0);
  const detail::Summary bad = row_of(b).values;
  EXPECT_EQ(std::tuple(bad.count, bad.nan_count, bad.inf_count), std::tuple(0, 1, 2));
  EXPECT_EQ(std::tuple(row_of(total).values.count, row_of(total).values.nan_count),
            std::tuple(0, 1));
}

TEST_F(TensorWrites, AMaskIsNoAlarmAndSightingsKeepTheTensorsOrder) {
  write({{.values = &masked, .meter = a, .masks = true, .masked = meter("mask")},
         {.values = &infinite, .meter = b, .masks = true},
         {&masked, a}});
  const auto seen = recorder.take_sightings();
  ASSERT_THAT(names_of(seen), ElementsAre("mask", "b", "a"));
  for (const detail::Sighting& sighting : seen) EXPECT_EQ(sighting.infs, 1);
  EXPECT_LT(seen[1].stamp.order, seen[2].stamp.order);
}

TEST_F(TensorWrites, AnExpectedOverflowIsOnlyCounted) {
  MeterState* overflows = meter("overflows", {.kind = Kind::sum});
  const detail::TensorWrites shared{
      .total = total, .overflows_expected = true, .overflows = overflows, .overflow_share = 0.5};
  write({{&finite, a}, {&infinite, b}}, shared);
  EXPECT_FALSE(written(row_of(b)) || written(row_of(total)) || recorder.has_sightings());
  write({{&finite, a}}, shared);
  EXPECT_EQ(row_of(a).squares, 200);
  EXPECT_EQ(row_of(total).squares, 100);
  EXPECT_EQ(row_of(overflows).values.sum, 0.5);
  EXPECT_EQ(row_of(overflows).values.count, 2);
}

TEST_F(TensorWrites, AMutedMeterGetsNothing) {
  detail::MeterTable of_another_rank(false, device);
  MeterState* muted = &of_another_rank.get("m", MeterOptions{.kind = Kind::rms, .reduce = false});
  write({{.values = &finite, .meter = muted, .checksum = muted}}, {.total = total});
  EXPECT_FALSE(written(row_of(muted)));
  EXPECT_EQ(row_of(total).squares, 100);
}

TEST_F(TensorWrites, MisuseWritesNone) {
  const View integers = host_view(numbers.data(), DType::int32, 2);
  const View null = host_view(nullptr, DType::float32, 2);
  EXPECT_THROW(write({{&finite, a}, {&integers, b}}), std::invalid_argument);
  EXPECT_THROW(write({{&finite, a}, {&null, b}}), std::invalid_argument);
  EXPECT_THROW(write({{&finite, a}, {.values = &finite, .weight = -1}}), std::invalid_argument);
  EXPECT_THROW(write({{&finite, a}}, {.scale = &finite}), std::invalid_argument);
  EXPECT_FALSE(written(row_of(a)));
}

TEST_F(TensorWrites, ASumOfSquaresIsNaNBeforeItIsInfinite) {
  const auto sum_of = [&](const std::vector<View>& tensors) {
    double sum = -1;
    recorder.sum_of_squares("sum", tensors, host_view(&sum, 1));
    return sum;
  };
  EXPECT_EQ(sum_of({}), 0);
  EXPECT_EQ(sum_of({finite, finite}), 200);
  EXPECT_EQ(sum_of({finite, masked}), detail::infinity);
  EXPECT_TRUE(std::isnan(sum_of({all, infinite})));
  EXPECT_THROW(recorder.sum_of_squares("sum", {}, host_view(numbers.data(), 1)),
               std::invalid_argument);
}

}  // namespace
}  // namespace rankmeter::testing
