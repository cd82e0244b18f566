// MMF: medians and lifetime means on the console, and the latest values in TensorBoard.
#include "presets/format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "presets/fields.hpp"
#include "presets/loss_totals.hpp"
#include "presets/mmf/names.hpp"
#include "presets/mmf/preset.hpp"
#include "presets/numbers.hpp"
#include "presets/smoothing.hpp"

namespace rankmeter::detail::presets {
namespace {

template <typename Map>
std::vector<std::string> keys_of(const Map& meters) {
  std::vector<std::string> names;
  names.reserve(meters.size());
  for (const auto& [name, meter] : meters) names.push_back(name);
  return names;
}

void add_decimals(Fields& fields, std::string key, double value, int decimals = 4) {
  fields.add_number(std::move(key), value, fmt::format("{:.{}f}", value, decimals));
}

/// Five decimals without their trailing zeros, unless that would hide the rate.
std::string rate_digits(double rate) {
  std::string digits = fmt::format("{:.5f}", rate);
  if (rate != 0 && digits.find_first_of("123456789") == digits.npos) return pyfloat(round5(rate));
  digits.erase(std::max(digits.find_last_not_of('0'), digits.find('.') + 1) + 1);
  return digits;
}

class Mmf final : public Format {
 public:
  explicit Mmf(const Options& options)
      : schedule_(options), options_(options.preset->options), names_(options_.losses) {}

  [[nodiscard]] Appearance appearance() const override {
    return {.tensorboard_folder = "tensorboard_{:%Y-%m-%dT%H:%M:%S}",
            .console_pattern = "%^%Y-%m-%dT%H:%M:%S | rankmeter: %$%v",
            .log_file = "train.log",
            .log_prefix = "{:%Y-%m-%dT%H:%M:%S} | INFO | rankmeter : "};
  }

  void on_report(const Report& report, Page& page) override {
    Readings training;
    Readings validation;
    Readings test;
    for (const auto& [name, reading] : report.meters) {
      const std::string_view split = split_of(name);
      if (name == "lr") {
        lr_ = reading.value;
      } else {
        (split == "val" ? validation : split == "test" ? test : training)[name] = reading;
      }
      names_.see(name);
    }
    if (!training.contains("train/total_loss"))
      totals_.add(report, names_.losses_by_dataset(training));
    const bool logs = report.progress.steps > 0 && schedule_.logs(report.step);
    for (const auto& total : totals_.take(logs)) record("train/total_loss", total.reading);
    for (const auto& [name, reading] : training) record(name, reading);
    if (logs) log_training(report, keys_of(training), page);
    if (!validation.empty()) log_validation(report, std::move(validation), page);
    if (!test.empty()) log_test(report, std::move(test), page);
    paused_seconds_ = report.progress.paused_seconds;
    last_update_ = report.step;
    last_iteration_ = iterations(report);
  }

  void on_close(const Progress& /*progress*/, Page& page) override { names_.check_losses(page); }

  /// Its axis counts batches, which are known only at a window's ends.
  [[nodiscard]] std::int64_t position_of(std::int64_t step, const Report& report) const override {
    if (!report.progress.batches) return step;
    if (report.step <= last_update_) return iterations(report);
    const double share =
        static_cast<double>(step - last_update_) / static_cast<double>(report.step - last_update_);
    return last_iteration_ +
           std::llround(share * static_cast<double>(iterations(report) - last_iteration_));
  }

 private:
  struct TrainingMeter {
    Tally lifetime;
    RecentMedian median;
    std::optional<double> latest;  ///< Since the last line.
  };
  struct Best {
    std::int64_t update;
    std::int64_t iteration;
    double value;
  };

  static std::int64_t iterations(const Report& report) {
    return report.progress.batches.value_or(report.step);
  }

  void record(const std::string& name, const Reading& reading) {
    meters_[name].lifetime.add(reading);
    meters_[name].latest = reading.value;
  }

  void add_total(const std::string& split, Readings& readings) const {
    const LossTotals::Groups groups = names_.losses_by_dataset(readings);
    if (!groups.empty()) readings.try_emplace(split + "/total_loss", LossTotals::of_pass(groups));
  }

  static Fields start_line(const Report& report) {
    Fields fields;
    if (const auto total = report.progress.total_steps) {
      fields.add_text("progress", fmt::format("{}/{}", report.step, *total));
    }
    return fields;
  }

  void end_line(const Fields& fields, Page& page) const {
    page.lines.push_back(options_.json ? fields.json() : fields.text(", ", page.has_vectors));
  }

  /// `logged` are the names of this step's own window.
  void log_training(const Report& report, std::vector<std::string> logged, Page& page) {
    const Progress& progress = report.progress;
    Fields fields = start_line(report);
    if (meters_.contains("train/total_loss")) logged.emplace_back("train/total_loss");
    for (const std::string& name : names_.training_order(std::move(logged), keys_of(meters_))) {
      TrainingMeter& meter = meters_[name];
      if (const auto latest = std::exchange(meter.latest, std::nullopt)) {
        meter.median.add(*latest, schedule_.window());
        page.plot(name, iterations(report), *latest);
      }
      const bool smoothed = split_of(name) == "train";
      if (smoothed) add_decimals(fields, name, meter.median.value());
      add_decimals(fields, smoothed ? name + "/avg" : name, meter.lifetime.value());
    }
    if (const auto memory = peak_mebibytes(progress.gpu_memory)) {
      fields.add_number("max mem", std::floor(*memory));
    }
    if (!options_.experiment.empty()) fields.add_text("experiment", options_.experiment);
    if (progress.epoch) fields.add_integer("epoch", *progress.epoch);
    if (options_.lightning) fields.add_integer("iterations", iterations(report));
    fields.add_integer("num_updates", report.step);
    if (!options_.lightning) fields.add_integer("iterations", iterations(report));
    if (progress.total_steps) fields.add_integer("max_updates", *progress.total_steps);
    if (lr_) fields.add_number("lr", *lr_, rate_digits(*lr_));
    if (const auto seconds = progress.rolling_step_seconds) {
      add_decimals(fields, "ups", 1 / *seconds, 2);
    }
    const double training_seconds = progress.elapsed_seconds - progress.paused_seconds;
    fields.add_text("time",
                    duration(training_seconds - std::exchange(logged_seconds_, training_seconds)));
    fields.add_text("time_since_start", duration(progress.elapsed_seconds));
    const auto eta = progress.rolling_eta_seconds;
    fields.add_text("eta", eta ? duration(*eta) : "Unknown");
    end_line(fields, page);
  }

  /// Starts the line of a whole pass over a split, and plots its means.
  Fields start_pass(const Report& report, const Readings& readings, Page& page) const {
    Fields fields = start_line(report);
    for (const std::string& name : names_.pass_order(keys_of(readings))) {
      add_decimals(fields, name, readings.at(name).value);
      page.plot(name, iterations(report), readings.at(name).value);
    }
    return fields;
  }

  void log_validation(const Report& report, Readings readings, Page& page) {
    const Progress& progress = report.progress;
    add_total("val", readings);
    Fields fields = start_pass(report, readings, page);
    fields.add_integer("num_updates", report.step);
    if (progress.epoch) fields.add_integer("epoch", *progress.epoch);
    fields.add_integer("iterations", iterations(report));
    if (progress.total_steps) fields.add_integer("max_updates", *progress.total_steps);
    fields.add_text("val_time", duration(progress.paused_seconds - paused_seconds_));

    if (const auto found = readings.find(options_.monitor); found != readings.end()) {
      const double value = found->second.value;
      const bool better =
          !best_ || (options_.maximize ? value > best_->value : value < best_->value);
      if (better && std::isfinite(value)) best_ = {report.step, iterations(report), value};
    }
    if (best_ && !options_.lightning) {
      fields.add_integer("best_update", best_->update);
      fields.add_integer("best_iteration", best_->iteration);
      add_decimals(fields, "best_" + options_.monitor, best_->value, 6);
    }
    end_line(fields, page);
  }

  void log_test(const Report& report, Readings readings, Page& page) const {
    add_total("test", readings);
    end_line(start_pass(report, readings, page), page);
    page.lines.push_back("Finished run in " + duration(report.progress.elapsed_seconds));
  }

  MmfSchedule schedule_;
  PresetOptions options_;
  MmfNames names_;
  std::map<std::string, TrainingMeter> meters_;
  LossTotals totals_;
  std::optional<double> lr_;
  std::optional<Best> best_;
  double logged_seconds_ = 0;  ///< Of training, at the last line.
  // At the last report.
  double paused_seconds_ = 0;
  std::int64_t last_update_ = 0;
  std::int64_t last_iteration_ = 0;
};

}  // namespace

std::unique_ptr<Format> mmf_format(const Options& options) {
  return std::make_unique<Mmf>(options);
}

}  // namespace rankmeter::detail::presets
