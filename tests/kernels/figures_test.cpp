#include <gtest/gtest.h>

#include <bit>
#include <limits>
#include <set>

#include "any_view.hpp"
#include "reference.hpp"
#include "targets.hpp"

namespace rankmeter::test {
namespace {

using detail::checksum_of;
using detail::Figures;
using detail::figures_of;

const std::vector<std::int64_t> targets = runnable_targets();

/// Runs `check` with each instruction set, and ends with the best.
void for_each_target(const std::function<void()>& check) {
  for (auto target = targets.rbegin(); target != targets.rend(); ++target) {
    use_target(*target);
    check();
  }
}

/// The sum of the hashes of the elements, one by one in row-major order.
std::uint32_t hashes_of(const View& view) {
  const auto width = static_cast<std::int64_t>(detail::size_of(view.dtype));
  std::uint32_t sum = 0;
  for (std::int64_t i = 0; i < view.size(); ++i) {
    std::int64_t offset = 0;
    for (std::int64_t dim = view.dims - 1, rest = i; dim >= 0; rest /= view.shape[dim--]) {
      offset += rest % view.shape[dim] * view.strides[dim];
    }
    std::array<std::uint32_t, 2> bits{};
    std::memcpy(bits.data(), static_cast<const char*>(view.data) + offset * width, width);
    sum += width == 8 ? detail::hash_of(bits[0], bits[1]) : detail::hash_of(bits[0]);
  }
  return sum;
}

auto exact_parts(const Figures& figures) {
  return std::tuple(figures.count, figures.min, figures.max, figures.nans, figures.positive_infs,
                    figures.negative_infs, figures.hashes);
}

void check_figures(const std::function<View()>& any) {
  EXPECT_TRUE(rc::check([&] {
    View view = any();
    while (view.dtype > DType::bfloat16) view = any();
    Figures expected{.hashes = hashes_of(view)};
    long double squares = 0;
    for (const double x : elements_of(view)) {
      if (std::isnan(x)) ++expected.nans;
      if (std::isinf(x)) ++(x > 0 ? expected.positive_infs : expected.negative_infs);
      if (!std::isfinite(x)) continue;
      ++expected.count;
      expected.min = std::min(expected.min, x);
      expected.max = std::max(expected.max, x);
      squares += static_cast<long double>(x) * x;
    }
    for_each_target([&] {
      const Figures found = figures_of(view, true);
      RC_ASSERT(exact_parts(found) == exact_parts(expected));
      RC_ASSERT(std::abs(found.squares - squares) <= 1e-12 * squares);
      RC_ASSERT(figures_of(view, false).squares == found.squares);
    });
  }));
}

TEST(FiguresOf, ContiguousViewsAreThoseOfAPlainLoop) {
  check_figures([] { return any_view({pick(0, *rc::gen::element(3, 600, 9000, 40000))}, {1}); });
}

TEST(FiguresOf, SlicedViewsAreThoseOfAPlainLoop) { check_figures(any_sliced_view); }

TEST(FiguresOf, OverlappingViewsAreThoseOfAPlainLoop) { check_figures(any_overlapping_view); }

TEST(FiguresOf, LongRowsWithGapsAreThoseOfAPlainLoop) {
  check_figures([] { return any_view({pick(1, 4), pick(200, 700)}, {pick(-900, 900), 1}); });
}

TEST(FiguresOf, TheLargestAndSmallestFloatsKeepTheirSquares) {
  using Limits = std::numeric_limits<float>;
  for_each_target([] {
    for (const double x : {Limits::max(), Limits::min(), Limits::denorm_min()}) {
      const std::vector<float> values(1024, static_cast<float>(x));
      EXPECT_NEAR(figures_of(host_view(values), false).squares / (x * x), 1024, 1e-9);
    }
  });
}

/// The checksums of some bits as they are, with each bit of one element flipped, and with one
/// element an ulp up and its equal neighbour an ulp down.
template <typename Bits>
void check_changes(DType dtype, Bits typical) {
  std::vector<Bits> bits(300, typical);
  const auto checksum = [&] {
    return checksum_of(figures_of(host_view(bits.data(), dtype, bits.size()), true));
  };
  const double original = checksum();
  EXPECT_TRUE(original >= 0 && original < 1 << 24 && original == std::floor(original));
  for (const std::size_t place : {0, 101, 298}) {
    std::set<double> seen{original};
    for (std::size_t bit = 0; bit < 8 * sizeof(Bits); ++bit) {
      bits[place] = typical ^ Bits { 1 } << bit;
      EXPECT_TRUE(seen.insert(checksum()).second) << "bit " << bit;
    }
    bits[place] = typical + 1;
    bits[place + 1] = typical - 1;
    EXPECT_NE(checksum(), original);
    bits[place] = bits[place + 1] = typical;
  }
}

TEST(Checksum, ChangesWithAnyBitAndWithTwoOppositeUlps) {
  for_each_target([] {
    check_changes(DType::float64, std::bit_cast<std::uint64_t>(0.3));
    check_changes(DType::float32, std::bit_cast<std::uint32_t>(0.3F));
    check_changes(DType::float32, std::uint32_t{0});
    check_changes(DType::float16, std::uint16_t{0x34CD});
    check_changes(DType::bfloat16, std::uint16_t{0x3E9A});
  });
}

}  // namespace
}  // namespace rankmeter::test
