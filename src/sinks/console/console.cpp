#include "sinks/console/console.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "model/names.hpp"
#include "sinks/console/vectors.hpp"

namespace rankmeter::detail {
namespace {

constexpr std::size_t max_values = 16;
constexpr std::size_t max_alerts = 5;

using Fields = std::vector<std::string>;

/// "1:02:03", or "2d 01:02:03".
std::string clock_text(double seconds) {
  const auto whole = static_cast<std::int64_t>(std::clamp(std::round(seconds), 0.0, 1e15));
  const std::int64_t days = whole / 86400;
  const std::int64_t hours = whole / 3600 % 24;
  const std::string lead = days > 0 ? fmt::format("{}d {:02}", days, hours) : fmt::to_string(hours);
  return fmt::format("{}:{:02}:{:02}", lead, whole / 60 % 60, whole % 60);
}

std::string time_text(double seconds) {
  return seconds < 1 ? number_text(seconds * 1000, 3) + " ms" : number_text(seconds, 3) + " s";
}

/// The rolling ETA joins the lifetime one when the pace has changed enough to matter.
std::string eta_text(const Progress& progress) {
  const double eta = *progress.eta_seconds;
  const double rolling = progress.rolling_eta_seconds.value_or(eta);
  if (std::abs(rolling - eta) < std::max(eta / 10, 60.0)) return clock_text(eta);
  return fmt::format("{} ({} at the latest pace)", clock_text(eta), clock_text(rolling));
}

Fields progress_fields(const Report& report, int ranks) {
  const Progress& progress = report.progress;
  Fields fields{fmt::format("step {}", report.step)};
  if (progress.total_steps) fields.back() += fmt::format("/{}", *progress.total_steps);
  if (report.partial) fields.back() += " (partial)";
  if (progress.epoch) {
    fields.push_back(fmt::format("epoch {}", *progress.epoch));
    if (progress.epoch_step) fields.back() += fmt::format(", step {}", *progress.epoch_step);
  }
  if (progress.batches) fields.push_back(fmt::format("batch {}", *progress.batches));
  fields.push_back("elapsed " + clock_text(progress.elapsed_seconds));
  if (progress.eta_seconds) fields.push_back("ETA " + eta_text(progress));
  if (progress.step_seconds) fields.push_back(time_text(*progress.step_seconds) + "/step");
  if (progress.samples_per_second) {
    fields.push_back(number_text(*progress.samples_per_second, 3) + " samples/s");
  }
  if (progress.mfu) fields.push_back("MFU " + number_text(100 * *progress.mfu, 3) + "%");
  const GpuMemory& memory = progress.gpu_memory;
  if (const auto bytes =
          memory.peak_allocated_bytes ? memory.peak_allocated_bytes : memory.used_bytes) {
    fields.push_back(fmt::format("GPU {} MiB", *bytes >> 20));
  }
  if (ranks > 1 && progress.max_gpu_memory_bytes && progress.max_gpu_memory_rank) {
    fields.push_back(fmt::format("fullest GPU {} MiB (rank {})",
                                 *progress.max_gpu_memory_bytes >> 20,
                                 *progress.max_gpu_memory_rank));
  }
  return fields;
}

/// By name. Where a line cannot hold them all, losses come first, and vectors last and in short.
/// The figures of a watched model's layers are then left to TensorBoard.
void add_values(Fields& fields, const Report& report, bool has_layers) {
  Vectors vectors;
  const bool too_many = report.meters.size() > max_values;
  std::vector<std::pair<std::string_view, double>> plain;
  for (const auto& [name, reading] : report.meters) {
    if (too_many && has_layers && is_layer_figure(name, reading)) continue;
    if (too_many) vectors.add(name, reading.value);
    plain.emplace_back(name, reading.value);
  }
  std::erase_if(plain, [&](const auto& meter) { return vectors.holds(meter.first); });
  const bool crowded = plain.size() > max_values;
  std::size_t shown = 0;
  for (const bool first_pass : {true, false}) {
    for (const auto& [name, value] : plain) {
      if (shown == max_values) break;
      if ((!crowded || name.find("loss") != name.npos) != first_pass) continue;
      fields.push_back(fmt::format("{} {}", name, number_text(value, 5)));
      ++shown;
    }
  }
  if (crowded) fields.push_back(fmt::format("and {} more", plain.size() - shown));
  for (std::string& entry : vectors.entries()) fields.push_back(std::move(entry));
}

}  // namespace

ConsoleSink::ConsoleSink(int out, int error, std::shared_ptr<Diagnostics> diagnostics)
    : diagnostics_(std::move(diagnostics)),
      out_(out, "%^[%Y-%m-%d %H:%M:%S]%$ %v"),
      error_(error, "%^[%Y-%m-%d %H:%M:%S] %l:%$ %v") {}

ConsoleSink::~ConsoleSink() {
  // The exit waits longer, but a worker process may end without running its exit handlers.
  const SteadyTime deadline = after(Seconds(0.5));
  error_.finish(deadline);
  out_.finish(deadline);
}

void ConsoleSink::print(Terminal& terminal, std::string_view text, Terminal::Level level) {
  const std::int64_t dropped = terminal.print(text, level);
  if (diagnostics_) diagnostics_->dropped += dropped;
}

void ConsoleSink::on_stored(const StoredReport& stored) {
  const Report& report = *stored.joined;
  const bool repeats_step = std::exchange(step_, report.step) == report.step;
  if (!repeats_step || report.progress.steps > 0 || !report.meters.empty() || report.partial) {
    Fields fields = progress_fields(report, stored.ranks);
    add_values(fields, report, stored.has_layers);
    print(out_, fmt::to_string(fmt::join(fields, " | ")));
  }
  const Progress& progress = report.progress;
  if (std::exchange(finished_epoch_, progress.finished_epoch) != progress.finished_epoch &&
      progress.finished_epoch && progress.finished_epoch_seconds) {
    print(out_, fmt::format("epoch {} took {}", *progress.finished_epoch,
                            clock_text(*progress.finished_epoch_seconds)));
  }
}

void ConsoleSink::on_alerts(const std::vector<Alert>& alerts) {
  // A summary of one alert would take as much room as the alert.
  const std::size_t shown = alerts.size() > max_alerts + 1 ? max_alerts : alerts.size();
  for (const Alert& alert : std::span(alerts).first(shown)) {
    print(error_, alert.message(), Terminal::Level::warning);
  }
  if (shown == alerts.size()) return;
  const std::int64_t first = alerts[shown].step;
  const std::int64_t last = alerts.back().step;
  print(error_,
        fmt::format("{} more meters contained a nan or inf, first at {}; alerts.jsonl has all",
                    alerts.size() - shown,
                    first == last ? fmt::format("step {}", first)
                                  : fmt::format("steps {} to {}", first, last)),
        Terminal::Level::warning);
}

void ConsoleSink::on_slow_rank(const SlowRank& slow) {
  print(error_, slow.message(), Terminal::Level::warning);
}

void ConsoleSink::on_incident(const Incident& incident) {
  if (incident.kind == "slow_rank") return;  // `on_slow_rank` has told it.
  print(error_, incident.message, Terminal::Level::warning);
}

void ConsoleSink::on_close(const Progress& progress) {
  if (!step_) return;
  std::string line = "total time " + clock_text(progress.elapsed_seconds);
  if (progress.paused_seconds >= 1) {
    line +=
        fmt::format(" ({} in validation and other pauses)", clock_text(progress.paused_seconds));
  }
  print(out_, line);
}

}  // namespace rankmeter::detail
