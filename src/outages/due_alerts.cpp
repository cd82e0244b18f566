#include "outages/due_alerts.hpp"

#include <cmath>
#include <utility>

namespace rankmeter::detail {

std::vector<Alert> DueAlerts::after_window(const std::vector<Alert>& alerts,
                                           const std::function<void()>& store) {
  if (held_.empty()) held_ = alerts;
  if (contact_.is_together()) {
    try {
      if (std::exchange(may_differ_, false)) adopt_the_earliest();
      if (held_.empty()) return {};
      store();
      peers_.barrier();
      return std::exchange(held_, {});
    } catch (const TransportError& error) {
      contact_.fail(error.what());
    }
  }
  if (held_.empty() || contact_.may_rejoin()) return {};
  store();
  return std::exchange(held_, {});
}

void DueAlerts::adopt_the_earliest() {
  const double own = held_.empty() ? -HUGE_VAL : -static_cast<double>(held_.front().step);
  const double earliest = peers_.all_reduce({.maxima = {own}}).maxima[0];
  if (earliest == -HUGE_VAL) return;
  held_ = from_bytes<std::vector<Alert>>(peers_.first(own == earliest ? to_bytes(held_) : ""));
}

}  // namespace rankmeter::detail
