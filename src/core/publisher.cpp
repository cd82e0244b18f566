#include "core/publisher.hpp"

#include <fmt/format.h>

#include <utility>

#include "core/text.hpp"

namespace rankmeter::detail {

void Publisher::open(const Options& options, const Backends& backends) {
  users_figures_ = options.gpu_memory != nullptr;
  std::function<GpuMemory(int)> read = backends.allocator_memory;
  if (users_figures_) read = [own = options.gpu_memory](int /*device*/) { return own(); };
  // cudaMallocAsync's figures come from a call that would break a capture in torch's default mode.
  if (read) {
    allocator_ = [read, ignore_captures = backends.ignore_captures](int device) {
      ignore_captures();
      return read(device);
    };
  }
  probe_timeout_ = std::min(grace, options.timeout / 4);  // The other ranks wait meanwhile.
}

std::shared_ptr<const Report> Publisher::publish(Outcome outcome, const Job& job, bool alone) {
  // What `close` flushes is most often nothing.
  const bool worth_telling = !outcome.all_closed || !outcome.report.meters.empty();
  if (outcome.report.partial && worth_telling) ++diagnostics_->partial_reports;
  diagnostics_->overflows += static_cast<std::int64_t>(outcome.overflowed.size());
  if (job.rank != 0) {
    if (alone) print_own(outcome.report.alerts);
    return std::make_shared<const Report>(std::move(outcome.report));
  }

  outcome.report.progress.gpu_memory = read_gpu_memory();
  auto report = std::make_shared<const Report>(std::move(outcome.report));
  for (const std::string& name : outcome.overflowed) {
    diagnostics_->warn_once(
        "overflow " + name,
        fmt::format("the sums of {} overflowed float64 at step {}, and are left "
                    "out; scale its values or weights down",
                    printable(name), report->step));
  }
  if (!report->alerts.empty()) sinks_.send(report->alerts);
  if (worth_telling) sinks_.send(report);
  for (Histogram& histogram : outcome.histograms) sinks_.send(std::move(histogram));
  for (const Timing& timing : outcome.timings) {
    if (auto slow = slow_ranks_.observe(timing, report->step)) {
      slow->host = job.hosts.at(slow->rank);
      sinks_.send(std::move(*slow));
    }
  }
  return report;
}

GpuMemory Publisher::read_gpu_memory() {
  const std::optional<int> index = device_.index();
  if (!index && !users_figures_) return {};
  if (allocator_) probe_.emplace(std::exchange(allocator_, nullptr), diagnostics_);
  if (probe_) {
    const GpuMemory figures = probe_->read(index.value_or(no_device), probe_timeout_);
    if (users_figures_ || figures.reserved_bytes) return figures;
  }
  try {
    if (device_.get() != nullptr && !device_.failed()) return device_.get()->memory();
  } catch (const std::exception& error) {
    ++diagnostics_->sink_errors;
    diagnostics_->warn_once("gpu memory",
                            fmt::format("cannot read the GPU's memory use: {}", error.what()));
  }
  return {};
}

void Publisher::print_own(const std::vector<Alert>& alerts) const {
  constexpr std::size_t shown = 3;
  for (const Alert& alert : std::span(alerts).first(std::min(shown, alerts.size()))) {
    diagnostics_->warn(alert.message());
  }
  if (alerts.size() > shown) {
    diagnostics_->warn(fmt::format("{} more meters contained a nan or inf", alerts.size() - shown));
  }
}

}  // namespace rankmeter::detail
