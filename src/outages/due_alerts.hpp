#pragma once

#include <functional>
#include <vector>

#include "outages/contact.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter::detail {

/// Decides when `OnNonfinite::raise` raises. A rank that raises alone hangs the job, so the alerts
/// of a window that the ranks did not reduce together are held until one that they did. For the
/// thread that ends windows.
class DueAlerts {
 public:
  DueAlerts(Peers& peers, Contact& contact) : peers_(peers), contact_(contact) {}

  /// The ranks are on their way back together, and may hold different alerts.
  void expect_differences() { may_differ_ = true; }
  /// Collective while the ranks are together. Takes a window's alerts, and returns those for which
  /// to raise now. Before any rank learns of them, each has called `store`.
  std::vector<Alert> after_window(const std::vector<Alert>& alerts,
                                  const std::function<void()>& store);

 private:
  void adopt_the_earliest();

  Peers& peers_;
  Contact& contact_;
  std::vector<Alert> held_;
  bool may_differ_ = false;
};

}  // namespace rankmeter::detail
