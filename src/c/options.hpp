// What C hands in, as C++ takes it. Each call throws `std::invalid_argument` for a bad member.
#pragma once

#include "rankmeter/logger.hpp"
#include "rankmeter/rankmeter.h"

namespace rankmeter::detail::c {

Options to_options(const rankmeter_options_t& given);
MeterOptions to_options(const rankmeter_meter_options_t& given);

}  // namespace rankmeter::detail::c
