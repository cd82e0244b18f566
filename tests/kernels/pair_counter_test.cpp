#include "kernels/cpu/pair_counter.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <random>
#include <tuple>
#include <vector>

#include "kernels/cpu/kernels.hpp"
#include "reference.hpp"
#include "targets.hpp"

namespace rankmeter::test {
namespace {

using detail::PairCounter;

class Pairs : public testing::TestWithParam<std::int64_t> {
  void SetUp() override { use_target(GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(, Pairs, testing::ValuesIn(runnable_targets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

auto counted_by_search(const std::vector<float>& values) {
  const auto& edges = detail::histogram_edges();
  auto counts = detail::Bins().counts;
  for (const double value : values) {
    if (std::isfinite(value)) ++counts[std::ranges::upper_bound(edges, value) - edges.begin()];
  }
  return counts;
}

auto counted_in_pairs(std::span<const float> values, std::size_t piece = PairCounter::max_piece) {
  const auto exact = std::make_unique<detail::BucketCounter>();
  const auto pairs = std::make_unique<PairCounter>(*exact);
  detail::Moments moments;
  for (std::size_t i = 0; i < values.size(); i += piece) {
    pairs->count({&values[i], DType::float32, std::min(piece, values.size() - i)}, moments);
  }
  pairs->finish();
  const detail::Bins wanted = reference(host_view(values)).bins;
  const auto figures = [](const detail::Summary& of) {
    return std::tuple(of.count, of.nan_count, of.inf_count, of.min, of.max);
  };
  EXPECT_EQ(figures(moments.values), figures(wanted.summary));
  EXPECT_NEAR(moments.squares, wanted.sum_squares, 1e-11 * wanted.sum_squares);
  EXPECT_NEAR(moments.values.sum, wanted.summary.sum, 1e-9 * std::sqrt(wanted.sum_squares));
  detail::Bins bins;
  exact->add_to(bins, 1);
  return bins.counts;
}

std::vector<float> normal_values(std::size_t size, float scale) {
  std::mt19937 random(1);  // NOLINT(cert-*): every run is to have the same ones.
  std::vector<float> values(size);
  for (float& value : values) value = scale * std::normal_distribution<float>()(random);
  return values;
}

TEST_P(Pairs, ValuesAtEveryDistanceFromEachEdgeFallOnTheRightSide) {
  const auto& edges = detail::histogram_edges();
  for (std::size_t top = detail::edge_count / 2 + 1; top < edges.size() + 50; top += 50) {
    // Few of the values are near an edge, or the counter would pass whole pieces on.
    const auto usual = static_cast<float>(edges[std::min(top, edges.size() - 1)] * 1.05);
    std::vector<float> values(PairCounter::max_piece, usual);
    for (std::size_t i = top - 130; i < std::min(top + 20, edges.size()); ++i) {
      for (const double part : {0.0, 1e-7, 1e-4, 3e-4, 3.8e-4, 4.5e-4, 6e-4, 1e-2}) {
        for (const double side : {1 + part, 1 - part, -1 + part, -1 - part}) {
          values.push_back(static_cast<float>(edges[i] * side));
          values.insert(values.end(), 8, usual);
        }
      }
    }
    EXPECT_EQ(counted_in_pairs(values), counted_by_search(values)) << usual;
  }
}

TEST_P(Pairs, AnyScaleWithZerosOutliersAndNaNsIsCountedAsASearchDoes) {
  using Limits = std::numeric_limits<float>;
  const std::array odd{0.0F,
                       -0.0F,
                       Limits::denorm_min(),
                       Limits::max(),
                       -Limits::max(),
                       Limits::infinity(),
                       Limits::quiet_NaN()};
  for (const float scale : {1e-42F, 1e-13F, 1e-9F, 1.0F, 1e19F, 1e30F}) {
    std::vector<float> values = normal_values(20'001, scale);
    for (std::size_t i = 2'000; i < values.size(); i += 17) values[i] = odd[i % odd.size()];
    for (const std::size_t piece : {1, 77, 2048}) {
      EXPECT_EQ(counted_in_pairs(values, piece), counted_by_search(values)) << scale;
    }
  }
}

TEST_P(Pairs, ALargeTensorWhoseRowsDifferIsBinnedAsASearchDoes) {
  std::vector<float> values = normal_values(600'000, 0.02F);
  std::fill_n(values.begin(), 5'000, 0.0F);
  for (std::size_t i = 200'000; i < 300'000; ++i) values[i] *= 1e6F;
  detail::Bins bins;
  detail::bin(host_view(values), bins);
  EXPECT_EQ(bins.counts, counted_by_search(values));
}

}  // namespace
}  // namespace rankmeter::test
