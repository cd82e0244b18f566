#pragma once

#include "rankmeter/rankmeter.h"
#include "rankmeter/view.hpp"

namespace rankmeter::detail::c {

/// Throws `std::invalid_argument` unless one of the three calls made it, of a known dtype.
Value to_value(const rankmeter_value_t& given);

/// Empty for `RANKMETER_LAST_STREAM`, which the second call refuses with `std::invalid_argument`.
std::optional<Stream> to_optional_stream(rankmeter_stream_t given);
Stream to_stream(rankmeter_stream_t given);

}  // namespace rankmeter::detail::c
