#include "sinks/jsonl/jsonl.hpp"

#include <array>
#include <cmath>
#include <string>

#include "base/clock.hpp"
#include "meters/kinds.hpp"
#include "sinks/jsonl/json.hpp"
#include "sinks/jsonl/points.hpp"

namespace rankmeter::detail {
namespace {

/// Raised only for a change that older readers would misread. New keys and lines need none.
constexpr int format_version = 1;

JsonLine line_at(std::optional<std::int64_t> step, double time = seconds_since_1970()) {
  JsonLine line;
  line.add("v", format_version).add_known("step", step).add("time", time);
  return line;
}

/// Leaves the meter's object open.
void add_reading(JsonLine& line, std::string_view name, const Reading& reading) {
  const auto add_rank = [&](std::string_view key, int rank) {
    rank < 0 ? line.add(key, std::nullopt) : line.add(key, rank);
  };
  line.open(name)
      .add("value", reading.value)
      .add("count", reading.count)
      .add("min", reading.min)
      .add("max", reading.max)
      .add("nan_count", reading.nan_count)
      .add("inf_count", reading.inf_count);
  add_rank("min_rank", reading.min_rank);
  add_rank("max_rank", reading.max_rank);
  line.add("weight", reading.weight).add("kind", traits_of(reading.kind).name);
  if (!std::isnan(reading.mean)) line.add("mean", reading.mean);
  if (!std::isnan(reading.span)) line.add("span", reading.span);
}

void add_progress(JsonLine& line, const Progress& progress,
                  std::optional<std::int64_t> first_step) {
  const GpuMemory& memory = progress.gpu_memory;
  line.open("progress")
      .add_known("total_steps", progress.total_steps)
      .add_known("first_step", first_step)
      .add_known("epoch", progress.epoch)
      .add_known("epoch_step", progress.epoch_step)
      .add_known("batches", progress.batches)
      .add("steps", progress.steps)
      .add("elapsed_seconds", progress.elapsed_seconds)
      .add("paused_seconds", progress.paused_seconds)
      .add_known("step_seconds", progress.step_seconds)
      .add_known("mean_step_seconds", progress.mean_step_seconds)
      .add_known("steps_per_second", progress.steps_per_second)
      .add_known("samples_per_second", progress.samples_per_second)
      .add_known("eta_seconds", progress.eta_seconds)
      .add("rolling_steps", progress.rolling_steps)
      .add_known("rolling_step_seconds", progress.rolling_step_seconds)
      .add_known("rolling_eta_seconds", progress.rolling_eta_seconds)
      .add_known("finished_epoch", progress.finished_epoch)
      .add_known("finished_epoch_seconds", progress.finished_epoch_seconds)
      .add_known("gpu_peak_allocated_bytes", memory.peak_allocated_bytes)
      .add_known("gpu_peak_reserved_bytes", memory.peak_reserved_bytes)
      .add_known("gpu_reserved_bytes", memory.reserved_bytes)
      .add_known("gpu_used_bytes", memory.used_bytes)
      .add_known("mfu", progress.mfu);
  if (progress.max_gpu_memory_bytes && progress.max_gpu_memory_rank) {
    const std::array<std::int64_t, 2> fullest{*progress.max_gpu_memory_bytes,
                                              *progress.max_gpu_memory_rank};
    line.add("gpu_max", std::span<const std::int64_t>(fullest));
  }
  line.close();
}

JsonLine& add_counts(JsonLine& line, const Alert& alert) {
  if (!alert.phase.empty()) {
    line.add("module", alert.module)
        .add("phase", alert.phase)
        .add("followed", alert.followed)
        .add("rank_uncertain", alert.rank_uncertain);
  }
  return line.add("nan_count", alert.nan_count)
      .add("inf_count", alert.inf_count)
      .add("ranks_affected", alert.ranks_affected)
      .add("world_size", alert.world_size);
}

/// Leaves the incident's object open.
JsonLine line_of(const Incident& incident) {
  JsonLine line = line_at(incident.step, incident.time);
  line.open("incident")
      .add("kind", incident.kind)
      .add("ranks", incident.ranks)
      .add("host", incident.host)
      .add("name", incident.name)
      .add("note", incident.note)
      .add("message", incident.message);
  return line;
}

}  // namespace

JsonlSink::JsonlSink(const std::shared_ptr<Folder>& folder, const Options& options,
                     std::int64_t first_step, Content content)
    : content_(content),
      metrics_(folder, std::string(metrics_name)),
      alerts_(folder, std::string(alerts_name)) {
  if (first_step != 1) first_step_ = first_step;
  const bool used = !metrics_.was_empty() || !alerts_.was_empty();
  if (!options.resume_step && !(used && content == Content::reports)) return;
  JsonLine line = line_at(std::nullopt);
  options.resume_step ? line.add("resume_step", *options.resume_step)
                      : line.add("resume_step", std::nullopt);
  const std::string marker = line.finish();
  metrics_.add(marker);
  if (!alerts_.was_empty()) alerts_.add(marker);
  JsonlSink::flush();
}

void JsonlSink::on_stored(const StoredReport& stored) {
  const Report& report = *stored.joined;
  JsonLine line = line_at(report.step, report.time);
  line.open("meters");
  for (const auto& [name, reading] : report.meters) {
    add_reading(line, name, reading);
    if (const auto found = stored.points.find(name); found != stored.points.end()) {
      add_points(line, found->second);
    }
    line.close();
  }
  for (const auto& [name, points] : stored.points) {
    if (points.empty() || report.contains(name)) continue;
    add_reading(line, name, {.kind = points.front().reading.kind});
    add_points(line, points);
    line.close();
  }
  line.close().add("partial", report.partial);
  add_progress(line, report.progress, first_step_);
  metrics_.add(line.finish());
}

void JsonlSink::on_alerts(const std::vector<Alert>& alerts) {
  for (const Alert& alert : alerts) {
    JsonLine line = line_at(alert.step);
    line.add("meter", alert.meter).add("rank", alert.rank).add("host", alert.host);
    alerts_.add(add_counts(line, alert).add("note", alert.note).finish());
  }
}

void JsonlSink::on_slow_rank(const SlowRank& slow) {
  metrics_.add(line_at(slow.step)
                   .open("slow_rank")
                   .add("meter", slow.meter)
                   .add("rank", slow.rank)
                   .add("host", slow.host)
                   .add("seconds", slow.seconds)
                   .add("ratio", slow.ratio)
                   .close()
                   .finish());
}

void JsonlSink::on_incident(const Incident& incident) {
  metrics_.add(line_of(incident).close().finish());
}

void JsonlSink::on_early_alert(const Incident& incident, const Alert& so_far) {
  JsonLine line = line_of(incident);
  metrics_.add(add_counts(line, so_far).close().finish());
}

void JsonlSink::on_scalar(const Scalar& scalar) {
  JsonLine line = line_at(scalar.step, scalar.time);
  metrics_.add(line.open("scalars").add(scalar.name, scalar.value).close().finish());
}

// Readers take a line that has "partial" for a report.
void JsonlSink::on_partial_scalar(const Scalar& scalar) {
  JsonLine line = line_at(scalar.step, scalar.time);
  line.add("from_partial", true);
  metrics_.add(line.open("scalars").add(scalar.name, scalar.value).close().finish());
}

void JsonlSink::on_hparams(const HParams& values) {
  JsonLine line = line_at(std::nullopt);
  line.open("hparams");
  for (const auto& entry : values) {
    std::visit([&](const auto& value) { line.add(entry.first, value); }, entry.second);
  }
  metrics_.add(line.close().finish());
}

void JsonlSink::on_close(const Progress& progress) {
  JsonLine line = line_at(std::nullopt);
  line.add("closed", true);
  if (content_ == Content::reports) add_progress(line, progress, first_step_);
  metrics_.add(line.finish());
  metrics_.close();
  alerts_.close();
}

// Alerts go first, so that whoever has read a report can find its alerts.
void JsonlSink::flush() {
  alerts_.flush();
  metrics_.flush();
}

void JsonlSink::sync() { sync_all({&alerts_, &metrics_}); }

}  // namespace rankmeter::detail
