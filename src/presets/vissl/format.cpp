// VISSL: the latest step's values, on the console, in stdout.json and in TensorBoard.
#include "presets/format.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <utility>

#include "presets/fields.hpp"
#include "presets/numbers.hpp"
#include "presets/smoothing.hpp"
#include "presets/vissl/phases.hpp"
#include "presets/vissl/preset.hpp"

namespace rankmeter::detail::presets {
namespace {

constexpr const char* loss_tag = "Training/Loss";
constexpr const char* lr_tag = "Training/Learning_rate";

/// An optimizer's setting: the meter `name`, or `name/0`, `name/1`, … for its parameter groups.
class GroupSetting {
 public:
  explicit GroupSetting(std::string name) : name_(std::move(name)) {}

  /// Keeps the value, if the meter is one of this setting's.
  bool take(std::string_view meter, double value) {
    unsigned group = 0;
    if (meter != name_) {
      if (!meter.starts_with(name_ + '/')) return false;
      const char* const end = meter.data() + meter.size();
      const auto [stop, error] = std::from_chars(meter.data() + name_.size() + 1, end, group);
      if (error != std::errc() || stop != end) return false;
    }
    groups_[group] = value;
    return true;
  }

  void add_to(Fields& fields) const {
    if (groups_.empty()) return;
    if (!differs()) return fields.add_number(name_, round5(groups_.begin()->second));
    std::vector<std::string> texts;
    std::vector<std::string> numbers;
    for (const auto& [group, value] : groups_) {
      texts.push_back(pyfloat(value));
      numbers.push_back(std::isfinite(value) ? texts.back() : "null");
    }
    fields.add(name_, fmt::format("[{}]", fmt::join(texts, ", ")),
               fmt::format("[{}]", fmt::join(numbers, ", ")));
  }

  /// The first group goes under the tag itself.
  void plot(const std::string& tag, std::int64_t step, Page& page) const {
    if (groups_.empty()) return;
    page.plot(tag, step, groups_.begin()->second);
    if (!differs()) return;
    for (const auto& [group, value] : groups_) {
      page.plot(fmt::format("{}/{}", tag, group), step, value);
    }
  }

 private:
  [[nodiscard]] bool differs() const {
    return std::any_of(std::next(groups_.begin()), groups_.end(),
                       [&](const auto& group) { return group.second != groups_.begin()->second; });
  }

  std::string name_;
  std::map<unsigned, double> groups_;
};

/// VISSL's whole number, unless that would be a zero.
double truncated(double value) {
  return whole(value) > 0 ? static_cast<double>(whole(value)) : value;
}

void add_milliseconds(Fields& fields, std::string key, double seconds) {
  const double ms = 1000 * seconds;
  if (whole(ms) > 0 || ms == 0) return fields.add_integer(std::move(key), whole(ms));
  fields.add_number(std::move(key), round5(ms));
}

class Vissl final : public Format {
 public:
  explicit Vissl(const Options& options)
      : schedule_(options),
        batch_size_(options.preset->options.batch_size),
        tensorboard_(options.tensorboard && !options.dir.empty()),
        phases_(options.preset->options.steps_per_epoch) {}

  [[nodiscard]] Appearance appearance() const override {
    return {.tensorboard_folder = "tb_logs",
            .console_pattern = "INFO %Y-%m-%d %H:%M:%S,%e rankmeter:   0: %v",
            .log_file = "log.txt",
            .log_prefix = "INFO {:%Y-%m-%d %H:%M:%S},{:03} rankmeter:   0: ",
            .record_files = {"stdout.json", "metrics.json"}};
  }

  void on_report(const Report& report, Page& page) override {
    for (const auto& [name, reading] : report.meters) {
      nonfinite_ += reading.nan_count + reading.inf_count;
      if (name == "loss") {
        loss_ = reading.value;
      } else if (!lr_.take(name, reading.value) && !decay_.take(name, reading.value) &&
                 !VisslPhases::takes(name)) {
        extras_[name] = reading.value;
      }
    }
    const bool stepped = report.progress.steps > 0;
    if (stepped && schedule_.logs(report.step)) {
      if (report.step != 1 || schedule_.every() == 1) plot(report, page);
      print(report, page);
      loss_.reset();
      extras_ = {};
      nonfinite_ = 0;
    }
    phases_.on_report(report, stepped && schedule_.ends_epoch(report.step), page);
  }

  [[nodiscard]] std::string_view tag_of(std::string_view meter) const override {
    if (meter == "loss") return loss_tag;
    return meter == "lr" || meter == "lr/0" ? lr_tag : meter;
  }

  void on_histogram(const Histogram& histogram, Page& page) override {
    if (histogram.name.starts_with("Gradients/") &&
        std::exchange(gradients_step_, histogram.step) != histogram.step) {
      page.lines.push_back(
          fmt::format("Logging Parameter gradients. Iteration {}", histogram.step));
    }
  }

  void on_close(const Progress& /*progress*/, Page& page) override { phases_.end_training(page); }

 private:
  void print(const Report& report, Page& page) {
    const Progress& progress = report.progress;
    Fields fields;
    fields.add_integer("Rank", 0);
    if (progress.epoch) fields.add_integer("ep", *progress.epoch);
    fields.add_integer("iter", report.step);
    lr_.add_to(fields);
    if (loss_) fields.add_number("loss", round5(*loss_));
    // Until a step has been timed these are zero, as in VISSL: parsers expect them in every row.
    add_milliseconds(fields, "btime(ms)", progress.mean_step_seconds.value_or(0));
    if (progress.total_steps) fields.add_text("eta", clock_time(progress.eta_seconds.value_or(0)));
    const auto memory = peak_mebibytes(progress.gpu_memory);
    fields.add_integer("peak_mem(M)", memory ? static_cast<std::int64_t>(*memory) : -1);
    decay_.add_to(fields);
    for (const auto& [name, value] : extras_) fields.add_number(name, value);
    if (progress.total_steps && report.step >= 1 && !std::exchange(gave_total_, true)) {
      fields.add_integer("max_iterations", *progress.total_steps);
    }
    const std::int64_t window = schedule_.window();
    if (window > 0 && progress.rolling_steps >= window && progress.rolling_step_seconds) {
      add_milliseconds(fields, fmt::format("btime({}iters)(ms)", window),
                       *progress.rolling_step_seconds);
      if (progress.rolling_eta_seconds) {
        fields.add_text("rolling_eta", clock_time(*progress.rolling_eta_seconds));
      }
    }
    if (nonfinite_ > 0) fields.add_integer("nonfinite", nonfinite_);

    std::string line = fields.text("; ", page.has_vectors) + ';';
    if (progress.epoch) {
      const std::string plain = fmt::format("ep: {};", *progress.epoch);
      line.replace(line.find(plain), plain.size(), fmt::format("[ep: {}]", *progress.epoch));
    }
    page.lines.push_back(std::move(line));
    page.records.push_back({"stdout.json", fields.json()});
  }

  void plot(const Report& report, Page& page) const {
    const Progress& progress = report.progress;
    const std::int64_t step = report.step;
    if (tensorboard_) page.lines.push_back(fmt::format("Logging metrics. Iteration {}", step));
    if (loss_) page.plot(loss_tag, step, *loss_);
    lr_.plot(lr_tag, step, page);
    if (const auto seconds = progress.mean_step_seconds) {
      page.plot("Speed/Batch_processing_time_ms", step, truncated(1000 * *seconds));
      if (batch_size_) {
        page.plot("Speed/img_per_sec_per_gpu", step,
                  truncated(static_cast<double>(*batch_size_) / *seconds));
      }
    }
    if (progress.eta_seconds) page.plot("Speed/ETA_hours", step, *progress.eta_seconds / 3600);
    const auto plot_memory = [&](std::string tag, std::optional<std::int64_t> bytes) {
      if (bytes) page.plot(std::move(tag), step, static_cast<double>(*bytes) / mebibyte);
    };
    plot_memory("Memory/Peak_GPU_Memory_allocated_MiB", progress.gpu_memory.peak_allocated_bytes);
    plot_memory("Memory/Peak_GPU_Memory_reserved_MiB", progress.gpu_memory.peak_reserved_bytes);
    plot_memory("Memory/Current_GPU_Memory_reserved_MiB", progress.gpu_memory.reserved_bytes);
    for (const auto& [name, value] : extras_) page.plot(name, step, value);
  }

  VisslSchedule schedule_;
  std::optional<std::int64_t> batch_size_;
  bool tensorboard_;
  GroupSetting lr_{"lr"};
  GroupSetting decay_{"weight_decay"};
  VisslPhases phases_;
  bool gave_total_ = false;
  std::optional<std::int64_t> gradients_step_;

  // Since the last line.
  std::optional<double> loss_;
  ByName<double> extras_;
  std::int64_t nonfinite_ = 0;
};

}  // namespace

std::unique_ptr<Format> vissl_format(const Options& options) {
  return std::make_unique<Vissl>(options);
}

}  // namespace rankmeter::detail::presets
