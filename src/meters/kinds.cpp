#include "meters/kinds.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <limits>

#include "rankmeter/report.hpp"

namespace rankmeter::detail {
namespace {

constexpr double none = std::numeric_limits<double>::quiet_NaN();

}  // namespace

double value_over_ranks(Kind kind, wire::PackedRow row) {
  assert(is_known(kind) && row.sums[wire::count] > 0);
  const double min = -row.maxima[wire::negated_min];
  const double max = row.maxima[wire::max];
  const auto mean = [&](double total, double weight) {
    if (!std::isfinite(total) || !std::isfinite(weight)) return none;
    return std::clamp(total / weight, min, max);  // Three times 0.1 has the mean 0.1.
  };
  // clang-format off
  switch (kind) {
    case Kind::mean: return mean(row.sums[wire::total], row.sums[wire::weight]);
    case Kind::sum:  return std::isfinite(row.sums[wire::total]) ? row.sums[wire::total] : none;
    case Kind::min:  return min;
    case Kind::max:  return max;
    case Kind::last: return mean(row.sums[wire::own_total], row.sums[wire::ranks]);
  }
  // clang-format on
  return none;
}

double value_over_windows(const Reading& earlier, const Reading& later) {
  const double later_share = later.weight / (earlier.weight + later.weight);
  // clang-format off
  switch (later.kind) {
    case Kind::mean: return std::lerp(earlier.value, later.value, later_share);
    case Kind::sum:  return earlier.value + later.value;
    case Kind::min:  return std::min(earlier.value, later.value);
    case Kind::max:  return std::max(earlier.value, later.value);
    case Kind::last: return later.value;
  }
  // clang-format on
  return none;
}

}  // namespace rankmeter::detail
