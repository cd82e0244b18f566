// Vectors whose elements each go to a meter of their own.
#include <numeric>

#include "cuda/accumulator_fixture.hpp"
#include "kernels/reference.hpp"
#include "meters/written_set.hpp"

namespace rankmeter::testing {
namespace {

using detail::DeviceWrite;
using detail::Row;

class Each : public BareAccumulator {
 protected:
  /// That many of the numbers from `first` on.
  [[nodiscard]] View vector(std::size_t first, std::int64_t count, std::int64_t stride = 1) const {
    return numbers.at(first, stream).with_shape({count}, {stride});
  }

  /// One field of each written row.
  std::vector<double> flushed(detail::Slot end, double (*field)(const Row&)) const {
    std::vector<double> result;
    for (const auto& [slot, row] : flush(end)) result.push_back(field(row));
    return result;
  }

  void expect_own_rows(int count) {
    std::vector<std::int32_t> values(count);
    std::iota(values.begin(), values.end(), 5);
    const Tensor<std::int32_t> tensor(values);
    const View view = tensor.all(stream);
    accumulator.reserve(count + 4);
    write({.slot = 3, .kind = Kind::rms, .values = &view, .weight = 2, .each = true});
    const auto rows = flush(count + 4);
    ASSERT_EQ(rows.size(), count);
    for (int i = 0; i < count; ++i) {
      const auto& [slot, row] = rows[i];
      const double value = values[i];
      ASSERT_EQ(std::tuple(slot, row.values.count, row.values.sum, row.weight, row.squares),
                std::tuple(3 + i, 1, 2 * value, 2, 2 * value * value));
    }
  }
};

double sum_of(const Row& row) { return row.values.sum; }
double last_of(const Row& row) { return row.last_value; }

TEST_F(Each, ElementGoesToItsOwnRow) {
  for (const int count : {1, 33, 700}) expect_own_rows(count);
}

TEST_F(Each, LargeVectorsDoToo) { expect_own_rows(detail::max_meters - 4); }

TEST_F(Each, ReadsEveryDtypeBackwardsAndUnaligned) {
  std::vector<unsigned char> bytes(64);
  std::iota(bytes.begin(), bytes.end(), 1);
  const Tensor<unsigned char> tensor(bytes);
  for (int i = 0; i < detail::dtype_count; ++i) {
    const auto dtype = static_cast<DType>(i);
    const View view = device_view(tensor.data() + 41, dtype, 0, stream).with_shape({3}, {-2});
    write({.values = &view, .each = true});
    const auto element = [&](std::size_t n) {
      return test::decode(&bytes[41 - 2 * n * detail::size_of(dtype)], dtype);
    };
    EXPECT_EQ(flushed(3, sum_of), (std::vector{element(0), element(1), element(2)})) << i;
  }
}

TEST_F(Each, TakesOneDeviceWeightOrOneForEachElement) {
  const View values = vector(1, 3);
  const Tensor<std::int64_t> counts{10, -1, 20, -1, 30};
  for (const auto& [weight, sums] : std::initializer_list<std::pair<View, std::vector<double>>>{
           {numbers.at(5, other), {5, 10, 15}},
           {vector(5, 3, 0), {5, 10, 15}},
           {counts.all(other).with_shape({3}, {2}), {10, 40, 90}},
           {vector(2, 3, -1), {2, 2}}}) {
    write({.values = &values, .device_weight = &weight, .each = true});
    EXPECT_EQ(flushed(3, sum_of), sums);
  }
}

TEST_F(Each, KeepsItsPlaceAmongOtherWritesAndResets) {
  const View values = vector(1, 3);
  const View nine = numbers.at(9, stream);
  const auto last = [](detail::Slot slot, const View& view) {
    return DeviceWrite{.slot = slot, .kind = Kind::last, .values = &view, .each = view.size() > 1};
  };
  accumulator.write(std::array{last(1, nine), last(0, values), last(2, nine)});
  EXPECT_EQ(flushed(3, last_of), (std::vector<double>{1, 2, 9}));

  write(last(0, nine));
  accumulator.reset(0, detail::no_track, 1);
  write(last(0, values));
  accumulator.reset(2, detail::no_track, 1);
  EXPECT_EQ(flushed(3, sum_of), (std::vector<double>{1, 2}));
}

TEST_F(Each, BadElementOrWeightIsSightedOnceInTheOrderOfTheElements) {
  std::vector<float> values(600, 1);
  std::vector<float> weights(600, 1);
  values[7] = values[8] = values[599] = NAN;
  values[300] = INFINITY;
  weights[8] = 0;
  weights[9] = -1;
  const Tensor<float> tensor(values);
  const Tensor<float> weight_tensor(weights);
  const View view = tensor.all(stream);
  const View weight = weight_tensor.all(stream);
  accumulator.reserve(601);
  for (const double order : {5, 6}) {
    write(
        {.slot = 1, .values = &view, .device_weight = &weight, .stamp = {2, order}, .each = true});
  }
  EXPECT_EQ(flush(601).back().row.values.nan_count, 2);

  std::vector<std::array<double, 4>> seen;
  for (const auto& [slot, stamp, nans, infs] : accumulator.take_sightings()) {
    seen.push_back({static_cast<double>(slot), stamp.order, nans, infs});
  }
  EXPECT_EQ(seen, (decltype(seen){{8, 5, 1, 0}, {10, 5, 1, 0}, {301, 5, 0, 1}, {600, 5, 1, 0}}));
}

TEST_F(Each, PastTheLimitOfSightingsTheRowsStillKnowTheirFirstBadWrite) {
  constexpr int count = detail::max_sightings + 300;
  const View nans = vector(nan_index, count, 0);
  accumulator.reserve(count);
  write({.values = &nans, .stamp = {4, 1}, .each = true});
  EXPECT_EQ(flush(count).at(count - 1).row.first_bad_tick, 4);
  EXPECT_EQ(accumulator.take_sightings().size(), detail::max_sightings);
}

TEST_F(Each, ReplayCountsAndANormCountsItsTicks) {
  const View values = vector(2, 2);
  const Graph graph(stream, [&] { write({.kind = Kind::norm, .values = &values, .each = true}); });
  for (int tick = 0; tick < 40; ++tick) {
    if (tick != 7) {
      graph.replay(stream);
      graph.replay(stream);
    }
    accumulator.step({tick + 1.0, tick + 1.0}, stream);
  }
  const Row row = flush(2).at(1).row;
  EXPECT_EQ(row.squares, 2 * 39 * 9);
  EXPECT_EQ(row.ticks.count, 39);
  EXPECT_EQ(row.ticks.latest, 39);
}

}  // namespace
}  // namespace rankmeter::testing
