// Imaginaire: each meter's mean since the last log in TensorBoard, and two times on the console.
#include "presets/format.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "presets/imaginaire/preset.hpp"
#include "presets/smoothing.hpp"

namespace rankmeter::detail::presets {
namespace {

class Imaginaire final : public Format {
 public:
  explicit Imaginaire(const Options& options) : schedule_(options) {}

  [[nodiscard]] Appearance appearance() const override {
    return {.tensorboard_folder = "tensorboard"};
  }

  void on_report(const Report& report, Page& page) override {
    const Progress& progress = report.progress;
    if (std::exchange(step_, report.step) != report.step) plotted_ = {};
    // What is flushed after its step, as FID is, goes out at once, with what the step has so far.
    if (progress.steps == 0) {
      for (const auto& [name, reading] : report.meters) {
        plotted_[name].add(reading);
        page.plot(name, step_, plotted_[name].value());
      }
    } else {
      for (const auto& [name, reading] : report.meters) meters_[name].add(reading);
      if (progress.step_seconds) {
        step_seconds_.add(
            {.value = *progress.step_seconds, .weight = static_cast<double>(progress.steps)});
      }
      epoch_seconds_ = progress.finished_epoch_seconds;
      pending_ = true;
      // An epoch's end cuts a window of ours, but none of Imaginaire's.
      if (schedule_.logs(step_) || !schedule_.ends_epoch(step_)) log(page);
    }
    print_epoch(progress, page);
  }

  void on_close(const Progress& progress, Page& page) override {
    if (pending_) log(page);
    print_epoch(progress, page);
  }

 private:
  void log(Page& page) {
    pending_ = false;
    ByName<Tally> meters = std::exchange(meters_, {});
    const Tally step_seconds = std::exchange(step_seconds_, {});
    if (!meters.find("time/iteration")) meters["time/iteration"] = step_seconds;
    if (epoch_seconds_ && !meters.find("time/epoch"))
      page.plot("time/epoch", step_, *epoch_seconds_);
    for (auto& [name, tally] : meters) {
      if (const Tally* const alone = plotted_.find(name)) tally.add(*alone);
      page.plot(name, step_, tally.value());
    }
    if (const double seconds = meters["time/iteration"].value(); std::isfinite(seconds)) {
      page.lines.push_back(
          fmt::format("Iteration: {}, average iter time: {:.6f}.", step_, seconds));
    }
    plotted_ = std::move(meters);
  }

  void print_epoch(const Progress& progress, Page& page) {
    if (std::exchange(printed_epoch_, progress.finished_epoch) == progress.finished_epoch) return;
    // Imaginaire counts the epochs that are complete.
    const auto length = schedule_.counting().steps_per_epoch;
    const std::int64_t epoch = length ? step_ / *length : *progress.finished_epoch;
    page.lines.push_back(
        fmt::format("Epoch: {}, total time: {:.6f}.", epoch, *progress.finished_epoch_seconds));
  }

  ImaginaireSchedule schedule_;
  std::int64_t step_ = 0;
  ByName<Tally> plotted_;  ///< At that step.
  std::optional<double> epoch_seconds_;
  std::optional<std::int64_t> printed_epoch_;

  // Since the last log.
  ByName<Tally> meters_;
  Tally step_seconds_;
  bool pending_ = false;
};

}  // namespace

std::unique_ptr<Format> imaginaire_format(const Options& options) {
  return std::make_unique<Imaginaire>(options);
}

}  // namespace rankmeter::detail::presets
