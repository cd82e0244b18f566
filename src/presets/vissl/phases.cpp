#include "presets/vissl/phases.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "presets/fields.hpp"

namespace rankmeter::detail::presets {
namespace {

/// The split, the meter, the metric and the output key.
std::array<std::string, 4> parts_of(std::string_view name) {
  std::array<std::string, 4> parts;
  for (std::string& part : parts) {
    part = name.substr(0, name.find('/'));
    name.remove_prefix(std::min(name.size(), part.size() + 1));
  }
  return parts;
}

/// An object whose values are JSON already.
std::string object_of(const std::map<std::string, std::string>& members) {
  Fields fields;
  for (const auto& [key, json] : members) fields.add(key, "", json);
  return fields.json();
}

}  // namespace

bool VisslPhases::takes(std::string_view name) {
  return (name.starts_with("train/") || name.starts_with("test/")) &&
         std::ranges::count(name, '/') == 3;
}

void VisslPhases::on_report(const Report& report, bool ends_epoch, Page& page) {
  const bool spans = may_span_epochs(report);
  if (epoch_ != report.progress.epoch) {
    blurred_ |= spans;
    end_training(page);
    // Whole epochs may lie within one window.
    if (epoch_ && report.progress.epoch > epoch_) phases_ += *report.progress.epoch - *epoch_ - 1;
  }
  epoch_ = report.progress.epoch;
  blurred_ |= spans;
  trains_ |= report.progress.steps > 0;
  if (trains_ || report.step > 0) iteration_ = report.step + 1;

  Meters testing;
  for (const auto& [name, reading] : report.meters) {
    if (takes(name)) (name.starts_with("train/") ? training_ : testing)[name].add(reading);
  }
  if (blurred_ && !training_.empty()) {
    page.warnings.emplace_back(
        "the vissl preset leaves out the epoch means of the train/ meters, since its windows do "
        "not "
        "end where the epochs do. Give the preset steps_per_epoch, and end each step with `step`");
  }
  if (ends_epoch || !testing.empty()) end_training(page);
  if (!testing.empty()) write("Testing", testing, page);
}

bool VisslPhases::may_span_epochs(const Report& report) const {
  return !steps_per_epoch_ || report.progress.steps > report.step % *steps_per_epoch_ + 1;
}

std::int64_t VisslPhases::epoch() const {
  return epoch_.value_or(std::max<std::int64_t>(training_phases_ - 1, 0));
}

void VisslPhases::end_training(Page& page) {
  const bool blurred = std::exchange(blurred_, false);
  const Meters meters = std::exchange(training_, {});
  if (!std::exchange(trains_, false) && meters.empty()) return;
  ++training_phases_;
  if (!blurred) return write("Training", meters, page);
  phases_ = std::max(phases_, epoch()) + 1;
}

void VisslPhases::write(std::string_view tag_prefix, const Meters& meters, Page& page) {
  const std::int64_t epoch = this->epoch();
  // Epochs before a resume were phases too.
  phases_ = std::max(phases_, epoch);

  std::map<std::string, std::map<std::string, Fields>> values;
  for (const auto& [name, tally] : meters) {
    const auto [split, meter, metric, output] = parts_of(name);
    page.plot(fmt::format("{}/{}_{}_Output_{}", tag_prefix, meter, metric, output), epoch,
              tally.value());
    values[fmt::format("{}_{}", split, meter)][metric].add_number(output, tally.value());
  }
  std::map<std::string, std::string> line{{"iteration", std::to_string(iteration_)},
                                          {"phase_idx", std::to_string(phases_++)},
                                          {"train_phase_idx", std::to_string(epoch)}};
  for (const auto& [meter, metrics] : values) {
    std::map<std::string, std::string> members;
    for (const auto& [metric, outputs] : metrics) members[metric] = outputs.json();
    line[meter] = object_of(members);
  }
  page.records.push_back({"metrics.json", object_of(line)});
}

}  // namespace rankmeter::detail::presets
