#include "summaries/summary_output.hpp"

#include <cmath>
#include <utility>

#include "base/process.hpp"

namespace rankmeter::detail {

SummaryOutput::SummaryOutput(std::unique_ptr<RunFiles> files, std::shared_ptr<Averager> averager,
                             int rank)
    : files_(std::move(files)), averager_(std::move(averager)), rank_(rank), host_(host_name()) {}

void SummaryOutput::write(const ScalarPoint& point) {
  if (averager_ && averager_->add(point)) return;
  if (!std::isfinite(point.value)) {
    const bool is_nan = std::isnan(point.value);
    alert(curve_name(point.tag, point.sub_run), point.step, is_nan ? 1 : 0, is_nan ? 0 : 1);
  }
  if (files_) files_->write(point);
}

void SummaryOutput::write(const Binned& binned) {
  if (binned.nan_count + binned.inf_count > 0) {
    alert(binned.histogram.name, binned.histogram.step, binned.nan_count, binned.inf_count);
  }
  files_->events().on_histogram(binned.histogram);
}

void SummaryOutput::alert(std::string name, std::int64_t step, std::int64_t nan_count,
                          std::int64_t inf_count) {
  alerts_.add({.meter = std::move(name),
               .step = step,
               .rank = rank_,
               .host = host_,
               .nan_count = nan_count,
               .inf_count = inf_count,
               .ranks_affected = 1},
              steady_now());
}

void SummaryOutput::flush(SteadyTime now) {
  MeanTable::Settled means = averager_ ? averager_->take() : MeanTable::Settled();
  for (Alert& alert : means.alerts) alerts_.add(std::move(alert), steady_now());
  const std::vector<Alert> alerts = alerts_.take(now);
  if (files_) {
    files_->write(alerts);
    for (const ScalarPoint& point : means.points) files_->write(point);
    files_->flush();
  }
  if (alerts.empty()) return;
  if (!console_) console_.emplace();
  console_->on_alerts(alerts);
}

void SummaryOutput::close() {
  const auto failure = failure_of([&] { flush(never); });
  if (files_) files_->close();
  files_.reset();
  console_.reset();
  if (failure) throw std::runtime_error(*failure);
}

}  // namespace rankmeter::detail
