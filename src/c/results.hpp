// Results as C reads them. They point into the C++ ones, which must outlive them.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/locks.hpp"
#include "rankmeter/logger.hpp"
#include "rankmeter/rankmeter.h"

namespace rankmeter::detail::c {

rankmeter_incident_t view_of(const Incident& incident);

class AlertForC {
 public:
  explicit AlertForC(const Alert& alert);
  AlertForC(const AlertForC&) = delete;
  AlertForC& operator=(const AlertForC&) = delete;

  [[nodiscard]] const rankmeter_alert_t* get() const { return &view_; }

 private:
  std::string message_;
  rankmeter_alert_t view_;
};

/// This one owns its C++ twin.
class ReportForC {
 public:
  explicit ReportForC(Report report);
  ReportForC(const ReportForC&) = delete;
  ReportForC& operator=(const ReportForC&) = delete;

  [[nodiscard]] const rankmeter_report_t* get() const { return &view_; }

 private:
  Report report_;
  std::deque<rankmeter_reading_t> readings_;
  std::deque<AlertForC> alerts_;
  // C indexes pointers, so that the structs can grow.
  std::vector<const rankmeter_reading_t*> reading_pointers_;
  std::vector<const rankmeter_alert_t*> alert_pointers_;
  rankmeter_report_t view_{};
};

}  // namespace rankmeter::detail::c

struct rankmeter_flush_t {
  explicit rankmeter_flush_t(rankmeter::Flush given) : flush(std::move(given)) {}

  const rankmeter::Flush flush;
  rankmeter::detail::Mutex mutex;
  std::optional<rankmeter::detail::c::ReportForC> report RANKMETER_GUARDED_BY(mutex);
};
