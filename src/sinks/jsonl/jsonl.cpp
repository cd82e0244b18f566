#include "sinks/jsonl/jsonl.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <string>

#include "meters/kinds.hpp"
#include "sinks/jsonl/points.hpp"

namespace rankmeter::detail {
namespace {

/// Raised only for a change that older readers would misread. New keys and lines need none.
constexpr int format_version = 1;

/// A job that has written nothing for this long says that it lives.
constexpr Seconds longest_silence{180};

/// Readers refuse a line of over 1 GiB, which many long texts could fill.
constexpr std::size_t hparams_line_bytes = std::size_t{64} << 20;

JsonLine& add_moment(JsonLine& line, const Moment& moment) {
  return line.add(moment.ended ? "after_step" : "before_step", moment.step);
}

JsonLine& add_company(JsonLine& line, const std::vector<std::string>& jobs) {
  return jobs.empty() ? line : line.add("beside", std::span(jobs));
}

/// More than the members that every reading has can take.
constexpr std::size_t reading_bytes = 384;

/// Leaves the meter's object open. Most of a run's bytes come from here, so its keys are not
/// checked one by one, and the digits of a meter's only value serve for its extremes too.
void add_reading(JsonLine& line, std::string_view name, const Reading& reading) {
  std::array<char, reading_bytes> members;
  char* end = members.data();
  const auto put = [&](std::string_view key, std::string_view json) {
    end = std::ranges::copy(json, std::ranges::copy(key, end).out).out;
  };
  const auto put_count = [&](std::string_view key, std::int64_t count) {
    put(key, count < 0 ? "null" : "");  // As for no rank.
    if (count >= 0) end = std::to_chars(end, members.data() + members.size(), count).ptr;
  };
  const JsonNumber value(reading.value);
  const auto put_extreme = [&](std::string_view key, double extreme) {
    const bool same =
        std::bit_cast<std::uint64_t>(extreme) == std::bit_cast<std::uint64_t>(reading.value);
    put(key, same ? value.text() : JsonNumber(extreme).text());
  };
  put(R"("value":)", value.text());
  put_count(R"(,"count":)", reading.count);
  put_extreme(R"(,"min":)", reading.min);
  put_extreme(R"(,"max":)", reading.max);
  put_count(R"(,"nan_count":)", reading.nan_count);
  put_count(R"(,"inf_count":)", reading.inf_count);
  put_count(R"(,"min_rank":)", reading.min_rank);
  put_count(R"(,"max_rank":)", reading.max_rank);
  put(R"(,"weight":)", JsonNumber(reading.weight).text());
  put(R"(,"kind":")", traits_of(reading.kind).name);
  *end++ = '"';
  line.open(name).add_members({members.data(), end});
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

/// For an `Alert` or a `SlowRank`, whose rank has another number in the whole job.
template <typename Finding>
JsonLine& add_global_rank(JsonLine& line, const Finding& finding) {
  const bool differs = finding.global_rank >= 0 && finding.global_rank != finding.rank;
  return differs ? line.add("global_rank", finding.global_rank) : line;
}

JsonLine& add_counts(JsonLine& line, const Alert& alert) {
  add_global_rank(line, alert);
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

JsonLine& add_scalar(JsonLine& line, const Scalar& scalar) {
  return line.open("scalars").add(scalar.name, scalar.value).close();
}

JsonLine& add_alert(JsonLine& line, const Alert& alert) {
  line.add("meter", alert.meter).add("rank", alert.rank).add("host", alert.host);
  return add_counts(line, alert).add("note", alert.note);
}

/// Leaves the incident's object open.
JsonLine& add_incident(JsonLine& line, const Incident& incident) {
  return line.open("incident")
      .add("kind", incident.kind)
      .add("ranks", incident.ranks)
      .add("host", incident.host)
      .add("name", incident.name)
      .add("note", incident.note)
      .add("message", incident.message);
}

}  // namespace

JsonlSink::JsonlSink(const std::shared_ptr<Folder>& folder, const Options& options,
                     std::int64_t first_step, Content content)
    : folder_(folder),
      content_(content),
      metrics_(folder, std::string(metrics_name)),
      alerts_(folder, std::string(alerts_name)),
      alive_at_(after(longest_silence, folder->now())) {
  // Often only one of many ranks logs. The others would fill the folder with their signs of life.
  if (folder->job().company() == Job::Company::expected) alive_at_ = never;
  if (first_step != 1) first_step_ = first_step;
  const std::vector<std::string>& company = folder->job().found();
  const bool used = !metrics_.was_empty() || !alerts_.was_empty();
  if (!options.resume_step && company.empty() && !(used && content == Content::reports)) return;
  JsonLine line = line_at(std::nullopt);
  add_company(line, company).add_known("resume_step", options.resume_step);
  if (!options.resume_step && company.empty()) line.add("resume_step", std::nullopt);
  const std::string marker = line.finish();
  metrics_.add(marker);
  if (!alerts_.was_empty()) alerts_.add(marker);
  JsonlSink::flush();
}

JsonLine JsonlSink::line_at(std::optional<std::int64_t> step, double time) const {
  JsonLine line;
  line.add("v", format_version).add_known("step", step).add("time", time);
  line.add("job", folder_->job().name());
  return line;
}

void JsonlSink::add_metrics(JsonLine& line) {
  metrics_.add(line.finish());
  alive_at_ = after(longest_silence, folder_->now());
}

void JsonlSink::on_stored(const StoredReport& stored) {
  const Report& report = *stored.joined;
  JsonLine line = line_at(report.step, report.time);
  line.reserve((report.meters.size() + 2) * reading_bytes);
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
  add_metrics(line);
}

void JsonlSink::on_alerts(const std::vector<Alert>& alerts) {
  for (const Alert& alert : alerts) {
    JsonLine line = line_at(alert.step);
    alerts_.add(add_alert(line, alert).finish());
  }
}

void JsonlSink::on_alert_at(const Alert& alert, const Moment& moment) {
  JsonLine line = line_at(alert.step);
  alerts_.add(add_alert(add_moment(line, moment), alert).finish());
}

void JsonlSink::on_slow_rank(const SlowRank& slow) {
  JsonLine line = line_at(slow.step);
  line.open("slow_rank")
      .add("meter", slow.meter)
      .add("rank", slow.rank)
      .add("host", slow.host)
      .add("seconds", slow.seconds)
      .add("ratio", slow.ratio);
  add_metrics(add_global_rank(line, slow).close());
}

void JsonlSink::on_incident(const Incident& incident) {
  JsonLine line = line_at(incident.step, incident.time);
  add_metrics(add_incident(line, incident).close());
}

void JsonlSink::on_early_alert(const Incident& incident, const Alert& so_far) {
  JsonLine line = line_at(incident.step, incident.time);
  add_metrics(add_counts(add_incident(line, incident), so_far).close());
}

void JsonlSink::on_scalar(const Scalar& scalar) {
  JsonLine line = line_at(scalar.step, scalar.time);
  add_metrics(add_scalar(line, scalar));
}

void JsonlSink::on_scalar_at(const Scalar& scalar, const Moment& moment) {
  JsonLine line = line_at(scalar.step, scalar.time);
  add_metrics(add_scalar(add_moment(line, moment), scalar));
}

// Readers take a line that has "partial" for a report.
void JsonlSink::on_partial_scalar(const Scalar& scalar) {
  JsonLine line = line_at(scalar.step, scalar.time);
  add_metrics(add_scalar(line.add("from_partial", true), scalar));
}

void JsonlSink::on_hparams(const HParams& values) {
  auto entry = values.begin();
  do {
    JsonLine line = line_at(std::nullopt);
    line.open("hparams");
    for (; entry != values.end() && line.size() < hparams_line_bytes; ++entry) {
      std::visit([&](const auto& value) { line.add(entry->first, value); }, entry->second);
    }
    add_metrics(line.close());
  } while (entry != values.end());
}

void JsonlSink::on_close(const Progress& progress) {
  JsonLine line = line_at(std::nullopt);
  add_company(line, folder_->job().others()).add("closed", true);
  if (content_ == Content::reports) add_progress(line, progress, first_step_);
  add_metrics(line);
  metrics_.close();
  alerts_.close();
}

// Alerts go first, so that whoever has read a report can find its alerts.
void JsonlSink::flush() {
  if (folder_->now() >= alive_at_) add_metrics(line_at(std::nullopt).add("alive", true));
  alerts_.flush();
  metrics_.flush();
}

void JsonlSink::sync() { sync_all({&alerts_, &metrics_}); }

}  // namespace rankmeter::detail
