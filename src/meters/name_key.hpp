#pragma once

#include <cstdint>
#include <string>

#include "rankmeter/types.hpp"

namespace rankmeter::detail {

/// Steps travel between ranks as doubles, and must stay exact.
inline constexpr std::int64_t max_step = (std::int64_t{1} << 53U) - 1;

/// What makes a meter, or a histogram at one step, the same one on two ranks.
struct NameKey {
  bool histogram = false;
  std::string name{};
  std::int64_t step = 0;
  bool reduce = true;
  Kind kind = Kind::mean;

  auto operator<=>(const NameKey&) const = default;
};

}  // namespace rankmeter::detail
