#include "base/wait_limit.hpp"

#include <fmt/format.h>

namespace rankmeter::detail {

void WaitLimit::end_in(Seconds left) {
  const SteadyTime end = after(left, now_());
  for (SteadyTime old = end_; end < old && !end_.compare_exchange_weak(old, end);) {
  }
}

std::string WaitLimit::lateness(std::string_view who) const {
  if (called_off_) return std::string(called_off);
  if (ended()) return fmt::format("{} did not answer in the few seconds that were left", who);
  const double extra = extra_.load().count();
  return fmt::format("{} did not answer within the timeout of {:g} s{}", who, timeout_.count(),
                     extra < 1 ? "" : fmt::format(" and another {:.0f} s for their window", extra));
}

}  // namespace rankmeter::detail
