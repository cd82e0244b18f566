#include "presets/vissl/phases.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "presets/fields.hpp"
#include "presets/numbers.hpp"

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

/// `top_5` comes before `top_10`.
struct NumbersInOrder {
  bool operator()(const std::string& a, const std::string& b) const {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  }
};
/// One of VISSL's meters: by metric, and then by output.
using MeterValue =
    std::map<std::string, std::map<std::string, double, NumbersInOrder>, NumbersInOrder>;

/// An object whose values are JSON already.
std::string object_of(const std::map<std::string, std::string>& members) {
  Fields fields;
  for (const auto& [key, json] : members) fields.add(key, "", json);
  return fields.json();
}

std::string json_of(const MeterValue& value) {
  std::map<std::string, std::string> members;
  for (const auto& [metric, outputs] : value) {
    Fields fields;
    for (const auto& [output, number] : outputs) fields.add_number(output, number);
    members[metric] = fields.json();
  }
  return object_of(members);
}

/// As Python prints a dictionary's key. VISSL numbers the outputs that have no name.
std::string python_key(const std::string& key) {
  const bool digits = !key.empty() && key.find_first_not_of("0123456789") == key.npos;
  if (digits && (key == "0" || key.front() != '0')) return key;
  std::string quoted;
  for (const char letter : key) {
    if (letter == '\'' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return '\'' + printable(quoted) + '\'';
}

std::string python_of(double value) { return pyfloat(value); }

template <typename Member>
std::string python_of(const std::map<std::string, Member, NumbersInOrder>& members) {
  std::vector<std::string> items;
  items.reserve(members.size());
  for (const auto& [key, value] : members)
    items.push_back(python_key(key) + ": " + python_of(value));
  return fmt::format("{{{}}}", fmt::join(items, ", "));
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
        "not end where the epochs do. Give the preset steps_per_epoch, and end each step with "
        "`step`");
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

  std::map<std::string, MeterValue> values;
  for (const auto& [name, tally] : meters) {
    const auto [split, meter, metric, output] = parts_of(name);
    page.plot(fmt::format("{}/{}_{}_Output_{}", tag_prefix, meter, metric, output), epoch,
              tally.value());
    values[fmt::format("{}_{}", split, meter)][metric][output] = tally.value();
  }
  std::map<std::string, std::string> line{{"iteration", std::to_string(iteration_)},
                                          {"phase_idx", std::to_string(phases_++)},
                                          {"train_phase_idx", std::to_string(epoch)}};
  for (const auto& [meter, value] : values) {
    page.lines.push_back(
        fmt::format("Rank: 0, name: {}, value: {}", printable(meter), python_of(value)));
    line[meter] = json_of(value);
  }
  page.records.push_back({"metrics.json", object_of(line)});
}

}  // namespace rankmeter::detail::presets
