// What each kind of meter means. No other code tells kinds apart, and no switch over `Kind` here
// has a default, so the compiler points at each place that a new kind needs. The CUDA kernels
// include this header, so it is C++17.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/common/row.hpp"
#include "rankmeter/types.hpp"

namespace rankmeter {
struct Reading;
}  // namespace rankmeter

namespace rankmeter::detail {

struct KindTraits {
  const char* name = nullptr;  ///< In Python, in files and in messages.
  bool weighted = false;       ///< Its writes may have a weight.
  bool keeps_latest = false;   ///< Its row keeps the latest write, so its writes are numbered.
  bool has_spread = false;     ///< `Options::spread` draws its minimum and maximum.
};

/// A number that is no kind gives a null name.
RANKMETER_HOST_DEVICE constexpr KindTraits traits_of(Kind kind) {
  // clang-format off
  switch (kind) {          // name    weighted  keeps_latest  has_spread
    case Kind::mean: return {"mean",  true,     false,        true};
    case Kind::sum:  return {"sum",   true,     false,        false};
    case Kind::min:  return {"min",   false,    false,        false};
    case Kind::max:  return {"max",   false,    false,        false};
    case Kind::last: return {"last",  false,    true,         false};
  }
  // clang-format on
  return {};
}

constexpr bool is_known(Kind kind) { return traits_of(kind).name != nullptr; }

inline constexpr std::size_t kind_count = [] {
  std::size_t count = 0;
  while (is_known(static_cast<Kind>(count))) ++count;
  return count;
}();

/// In the order of the enumeration.
inline constexpr auto kind_names = [] {
  std::array<const char*, kind_count> names{};
  for (std::size_t i = 0; i < kind_count; ++i) names[i] = traits_of(static_cast<Kind>(i)).name;
  return names;
}();

/// One rank's value in a window. It means nothing unless the row has a finite element.
RANKMETER_HOST_DEVICE inline double own_value(Kind kind, const Row& row) {
  // clang-format off
  switch (kind) {
    case Kind::mean: return row.weight > 0 ? row.values.sum / row.weight : 0;
    case Kind::sum:  return row.values.sum;
    case Kind::min:  return row.values.min;
    case Kind::max:  return row.values.max;
    case Kind::last: return row.last_value;
  }
  // clang-format on
  return 0;
}

/// The job's value in a window, from a reduced row that has a finite element. NaN if its sums have
/// overflowed.
double value_over_ranks(Kind kind, wire::PackedRow row);

/// The value that one window over both would have had. Each has a finite value, and its weight,
/// count and extremes.
double value_over_windows(const Reading& earlier, const Reading& later);

}  // namespace rankmeter::detail
