#include "c/results.hpp"

#include <algorithm>
#include <span>
#include <string_view>

#include "c/errors.hpp"

namespace rankmeter::detail::c {

rankmeter_incident_t view_of(const Incident& incident) {
  return {.message = incident.message.c_str(),
          .kind = incident.kind.c_str(),
          .host = incident.host.c_str(),
          .name = incident.name.c_str(),
          .note = incident.note.c_str(),
          .step = incident.step,
          .time = incident.time,
          .ranks = incident.ranks.data(),
          .rank_count = incident.ranks.size()};
}

AlertForC::AlertForC(const Alert& alert)
    : message_(alert.message()),
      view_{.message = message_.c_str(),
            .meter = alert.meter.c_str(),
            .host = alert.host.c_str(),
            .note = alert.note.c_str(),
            .step = alert.step,
            .nan_count = alert.nan_count,
            .inf_count = alert.inf_count,
            .rank = alert.rank,
            .global_rank = alert.global_rank,
            .ranks_affected = alert.ranks_affected} {}

ReportForC::ReportForC(Report report) : report_(std::move(report)) {
  for (const auto& [name, reading] : report_.meters) {
    readings_.push_back({.name = name.c_str(),
                         .value = reading.value,
                         .count = reading.count,
                         .weight = reading.weight,
                         .min = reading.min,
                         .max = reading.max,
                         .nan_count = reading.nan_count,
                         .inf_count = reading.inf_count,
                         .kind = static_cast<std::int32_t>(reading.kind),
                         .min_rank = reading.min_rank,
                         .max_rank = reading.max_rank});
    reading_pointers_.push_back(&readings_.back());
  }
  for (const Alert& alert : report_.alerts) {
    alert_pointers_.push_back(alerts_.emplace_back(alert).get());
  }
  view_ = {.step = report_.step,
           .time = report_.time,
           .meters = reading_pointers_.data(),
           .meter_count = reading_pointers_.size(),
           .alerts = alert_pointers_.data(),
           .alert_count = alert_pointers_.size(),
           .partial = report_.partial};
}

}  // namespace rankmeter::detail::c

using namespace rankmeter;
using namespace rankmeter::detail::c;

const rankmeter_reading_t* rankmeter_report_find(const rankmeter_report_t* report,
                                                 const char* name) {
  if (report == nullptr || name == nullptr) return nullptr;
  const auto name_of = [](const rankmeter_reading_t* one) { return std::string_view(one->name); };
  const auto found = std::ranges::equal_range(std::span(report->meters, report->meter_count),
                                              std::string_view(name), {}, name_of);
  return found.empty() ? nullptr : found.front();
}

bool rankmeter_flush_done(const rankmeter_flush_t* flush) {
  return flush != nullptr && flush->flush.done();
}

rankmeter_status_t rankmeter_flush_result(rankmeter_flush_t* flush, double timeout,
                                          const rankmeter_report_t** report) {
  return guarded([&] {
    *not_null(report, "report") = nullptr;
    Report result = not_null(flush, "flush")->flush.result(Seconds(timeout));
    const detail::Lock lock(flush->mutex);
    if (!flush->report) flush->report.emplace(std::move(result));
    *report = flush->report->get();
  });
}

void rankmeter_flush_free(rankmeter_flush_t* flush) { delete flush; }
