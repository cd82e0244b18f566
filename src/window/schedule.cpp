#include "window/schedule.hpp"

#include <fmt/format.h>

#include <stdexcept>

namespace rankmeter::detail {
namespace {

std::int64_t checked_period(std::string_view name, std::int64_t period) {
  if (period < 0) {
    throw std::invalid_argument(
        fmt::format("{} is {}: give a number of steps, or 0 for never", name, period));
  }
  return period;
}

}  // namespace

Schedule::Schedule(const Options& options, Periods defaults)
    : periods_{checked_period("every", options.every.value_or(defaults.every)),
               checked_period("histograms_every",
                              options.histograms_every.value_or(defaults.histograms_every))} {}

}  // namespace rankmeter::detail
