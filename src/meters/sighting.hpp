#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "kernels/common/row.hpp"

namespace rankmeter::detail {

/// In one window, on the host and on the device each. Later ones are found when it ends.
inline constexpr std::size_t max_sightings = 1024;

/// The first write in a window that gave a meter, or a histogram, a NaN or an Inf.
struct Sighting {
  std::string name{};
  Stamp stamp{};
  std::optional<std::int64_t> step{};  ///< A histogram's, which is given and need not be found.
  double nans = 0;                     ///< In that write.
  double infs = 0;
};

/// The same from a device, which knows no names.
struct SlotSighting {
  std::int32_t slot = 0;
  Stamp stamp{};
  double nans = 0;
  double infs = 0;
};

}  // namespace rankmeter::detail
