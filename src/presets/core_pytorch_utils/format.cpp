// core-pytorch-utils: means over the latest steps, on the console and in TensorBoard.
#include "presets/format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "presets/core_pytorch_utils/names.hpp"
#include "presets/core_pytorch_utils/preset.hpp"
#include "presets/fields.hpp"
#include "presets/loss_totals.hpp"
#include "presets/numbers.hpp"
#include "presets/smoothing.hpp"

namespace rankmeter::detail::presets {
namespace {

bool may_be_unnamed_loss(std::string_view name, const Reading& reading) {
  return reading.kind == Kind::mean && !names_loss(name) && !is_time(name) && name != "lr";
}

/// The reading of the rank that took longest.
Reading slowest(Reading reading) {
  // Where the ranks agree the mean is the same, and has not been rounded to float32.
  if (reading.max_rank_value > reading.min_rank_value) reading.value = reading.max_rank_value;
  return reading;
}

class CorePytorchUtils final : public Format {
 public:
  explicit CorePytorchUtils(const Options& options)
      : schedule_(options),
        steps_per_epoch_(options.preset->options.steps_per_epoch),
        named_losses_(options.preset->options.losses) {}

  [[nodiscard]] Appearance appearance() const override {
    return {.tensorboard_folder = "tb_logs",
            .console_pattern = "%^[%m/%d %H:%M:%S rankmeter]: %$%v",
            .log_file = "log_rank0.txt",
            .log_prefix = "[{:%m/%d %H:%M:%S} rankmeter INFO]: "};
  }

  void on_report(const Report& report, Page& page) override {
    const bool stepped = report.progress.steps > 0;
    if (stepped && unprinted_ && schedule_.holds_line(step_)) print(page);
    record_lone_step(losses_in(report));
    check_terms(report, page);
    if (stepped && schedule_.only_frees_line(report.step)) {
      lone_step_ = report;
    } else {
      record(report);
    }
    step_ = report.step;
    progress_ = report.progress;
    unprinted_ |= stepped;
    const bool logs = stepped && schedule_.logs(step_);
    record_totals(logs || schedule_.ends_epoch(step_));
    if (schedule_.every() == 0) return;
    if (logs && !schedule_.holds_line(step_)) print(page);
    plot(logs || schedule_.ends_epoch(step_), page);
  }

  void on_close(const Progress& progress, Page& page) override {
    record_lone_step({});
    record_totals(true);
    if (schedule_.every() > 0) {
      if (unprinted_ && !schedule_.ends_epoch(step_)) print(page);
      plot(true, page);
    }
    if (trained_ && !has_own_total_) {
      warn_of_unwritten(named_losses_, summed_, "Name each loss as its meter", page);
    }
    const double hooks = iteration_seconds_ ? progress.elapsed_seconds - *iteration_seconds_
                                            : progress.paused_seconds;
    page.lines.push_back(fmt::format("Total training time: {} ({} on hooks)",
                                     clock_time(progress.elapsed_seconds), clock_time(hooks)));
  }

 private:
  enum class Role : std::uint8_t { training, evaluation, likely_evaluation };
  struct Metric {
    RecentSteps recent;
    Role role = Role::training;
    std::optional<std::int64_t> plotted_step;
  };

  [[nodiscard]] Role role_of(const std::string& name, const Report& report) const {
    if (summed_.contains(name)) return Role::training;
    const Metric* const known = metrics_.find(name);
    if (known && known->role != Role::likely_evaluation) return known->role;
    if (report.progress.steps == 0 || names_evaluation(name)) return Role::evaluation;
    const bool scheduled =
        schedule_.flushes(report.step) && !schedule_.only_frees_line(report.step);
    if (scheduled || is_time(name) || name == "lr") return Role::training;
    // The trainer's own flush holds the steps since the last one too, so a new name may yet turn
    // out to be training's. In the first window all are new, and training's come at every step.
    const bool trains = !trained_ && report[name].count >= report.progress.steps;
    return trains ? Role::training : Role::likely_evaluation;
  }

  /// The original sums a dictionary of losses, whatever their names. Ours can only go by names.
  void check_terms(const Report& report, Page& page) {
    has_own_total_ |= report.contains("total_loss");
    if (doubts_total_ || has_own_total_ || !named_losses_.empty()) return;
    for (const auto& [name, reading] : report.meters) {
      if (!may_be_unnamed_loss(name, reading) || role_of(name, report) != Role::training) continue;
      doubts_total_ = true;
      return page.warnings.push_back(fmt::format(
          "total_loss leaves out {}: it adds up only the meters that are named as losses. "
          "To choose its terms, or to silence this, list them all in the preset's `losses`",
          printable(name)));
    }
  }

  /// The terms of the window's total.
  [[nodiscard]] std::vector<std::string> losses_in(const Report& report) const {
    std::vector<std::string> losses;
    for (const std::string& name : named_losses_) {
      if (report.contains(name)) losses.push_back(name);
    }
    if (!named_losses_.empty()) return losses;
    for (const auto& [name, reading] : report.meters) {
      if (names_loss(name) && role_of(name, report) == Role::training) losses.push_back(name);
    }
    return losses;
  }

  /// The step after a line is a round number, where both evaluations and new losses begin. The next
  /// window tells them apart, since a loss returns in it.
  void record_lone_step(const std::vector<std::string>& next_losses) {
    if (!lone_step_) return;
    summed_.insert(next_losses.begin(), next_losses.end());
    record(*lone_step_);
    lone_step_.reset();
  }

  void record(const Report& report) {
    const std::vector<std::string> losses = losses_in(report);
    summed_.insert(losses.begin(), losses.end());
    const bool adds_up = !losses.empty() && !report.contains("total_loss");
    several_losses_ |= losses.size() > 1 || named_losses_.size() > 1;

    if (adds_up) {
      std::vector<Reading> terms;
      for (const std::string& name : losses) {
        terms.push_back(report[name]);
        terms.back().weight = static_cast<double>(std::max<std::int64_t>(report.progress.steps, 1));
      }
      totals_.add(report, {std::move(terms)});
      metrics_["total_loss"];  // It prints before its terms.
    } else if (report.contains("total_loss")) {
      add("total_loss", report.step, report["total_loss"]);
    }
    // A single loss goes by the name of the total alone. One that may not be single keeps its tag.
    if (several_losses_ || !adds_up || doubts_total_) {
      for (const std::string& name : losses) add(name, report.step, report[name]);
    }
    for (const auto& [name, reading] : report.meters) {
      if (name == "total_loss" || std::ranges::count(losses, name) > 0) continue;
      add(name, report.step, is_time(name) ? slowest(reading) : reading, role_of(name, report));
    }
    record_time(report);
    trained_ |= report.progress.steps > 0;
  }

  void record_totals(bool needed) {
    for (const auto& [step, total] : totals_.take(needed)) add("total_loss", step, total);
  }

  /// Where the trainer does not time its steps, the time from one to the next stands in.
  void record_time(const Report& report) {
    const auto steps = static_cast<double>(report.progress.steps);
    if (report.contains("iter_time")) {
      const double seconds = slowest(report["iter_time"]).value;
      if (std::isfinite(seconds))
        iteration_seconds_ = iteration_seconds_.value_or(0) + seconds * steps;
    } else if (!iteration_seconds_ && report.progress.step_seconds) {
      add("iter_time", report.step, {.value = *report.progress.step_seconds, .weight = steps});
    }
  }

  void add(const std::string& name, std::int64_t step, const Reading& reading,
           Role role = Role::training) {
    Metric& metric = metrics_[name];
    metric.role = role;
    const bool smoothed = role == Role::training && name != "lr";
    metric.recent.add(step, reading, smoothed ? schedule_.window() : 1);
  }

  void print(Page& page) {
    unprinted_ = false;
    Fields fields;
    const auto total = progress_.total_steps;
    if (const auto length = steps_per_epoch_) {
      fields.add_text("Epoch",
                      fmt::format("[{}][{}/{}]", step_ / *length, step_ % *length, *length - 1));
    } else {
      fields.add_text(
          "Iter", total ? fmt::format("[{}/{}]", step_, *total - 1) : fmt::format("[{}]", step_));
    }
    const Metric* const time = metrics_.find("iter_time");
    if (time && total && std::isfinite(time->recent.value())) {
      const double remaining = static_cast<double>(*total - 1) - static_cast<double>(step_);
      fields.add_text("ETA", clock_time(time->recent.value() * remaining));
    }
    const auto show = [&](const std::string& name, fmt::format_string<const double&> digits) {
      if (const Metric* const metric = metrics_.find(name)) {
        const double value = metric->recent.value();
        fields.add_number(name, value, fmt::format(digits, value));
      }
    };
    for (const auto& [name, metric] : metrics_) {
      const bool is_the_total = summed_.contains(name) && !several_losses_ && !has_own_total_;
      if (mentions_loss(name) && !is_the_total) show(name, "{:.4g}");
    }
    show("iter_time", "{:.4f}");
    show("data_time", "{:.4f}");
    show("lr", "{:.5g}");
    if (const auto memory = peak_mebibytes(progress_.gpu_memory)) {
      fields.add_text("max_mem", fmt::format("{:.0f}M", *memory));
    }
    page.lines.push_back(fields.text("  ", page.has_vectors));
  }

  /// Plots what is new: of every metric, or of the evaluation results alone.
  void plot(bool all, Page& page) {
    for (auto& [name, metric] : metrics_) {
      const bool evaluation = metric.role != Role::training;
      if (!all && !evaluation) continue;
      std::int64_t step = metric.recent.last_step();
      if (evaluation && steps_per_epoch_) step /= *steps_per_epoch_;
      if (metric.plotted_step && step <= *metric.plotted_step) continue;
      metric.plotted_step = step;
      page.plot(name, step, metric.recent.value());
    }
  }

  CorePytorchUtilsSchedule schedule_;
  std::optional<std::int64_t> steps_per_epoch_;
  std::vector<std::string> named_losses_;
  NameSet summed_;  ///< The losses so far.
  bool several_losses_ = false;
  bool has_own_total_ = false;  ///< The trainer writes `total_loss`.
  bool doubts_total_ = false;   ///< It may lack a term.
  ByName<Metric> metrics_;
  LossTotals totals_;
  std::optional<Report> lone_step_;  ///< The window that freed a line, until the next has come.
  bool trained_ = false;             ///< Whether any window so far held a step.
  std::optional<double> iteration_seconds_;  ///< The sum of the trainer's `iter_time`.
  std::int64_t step_ = 0;
  Progress progress_;
  bool unprinted_ = false;
};

}  // namespace

std::unique_ptr<Format> core_pytorch_utils_format(const Options& options) {
  return std::make_unique<CorePytorchUtils>(options);
}

}  // namespace rankmeter::detail::presets
