#include "presets/loss_totals.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "presets/smoothing.hpp"

namespace rankmeter::detail::presets {
namespace {

double values_in(const Reading& term) {
  return static_cast<double>(term.count + term.nan_count + term.inf_count);
}

/// A term counts in full if it has `enough` values, or the most of its group.
Reading total_of(const LossTotals::Groups& groups, double enough) {
  Tally mean;
  double weight = 0;
  for (const std::vector<Reading>& terms : groups) {
    const double full = std::min(enough, values_in(std::ranges::max(terms, {}, values_in)));
    Reading sum{.value = 0};
    for (const Reading& term : terms) {
      sum.value += term.value * (values_in(term) < full ? values_in(term) / full : 1);
      sum.weight = std::max(sum.weight, term.weight);
    }
    mean.add(sum);
    weight += sum.weight;
  }
  return {.value = mean.value(), .weight = weight};
}

}  // namespace

void warn_of_unwritten(const std::vector<std::string>& losses, const NameSet& written,
                       std::string_view remedy, Page& page) {
  for (const std::string& name : losses) {
    if (written.contains(name)) continue;
    page.warnings.push_back(fmt::format(
        "total_loss lacks {}, which is in the preset's `losses` and was never written. {}",
        printable(name), remedy));
  }
}

void LossTotals::add(const Report& report, Groups groups) {
  if (groups.empty()) return;
  if (report.progress.steps == 1) {
    for (const std::vector<Reading>& terms : groups) {
      const double fewest = values_in(std::ranges::min(terms, {}, values_in));
      values_per_step_ = std::min(fewest, values_per_step_.value_or(fewest));
    }
  }
  held_.push_back({report.step, report.progress.steps, std::move(groups)});
}

std::vector<LossTotals::Total> LossTotals::take(bool needed) {
  constexpr std::size_t most_held = 16;
  std::vector<Total> totals;
  if (!needed && !values_per_step_ && held_.size() < most_held) return totals;
  for (const Window& window : std::exchange(held_, {})) {
    const auto steps = static_cast<double>(window.steps);
    const double enough = steps > 1 ? steps * values_per_step_.value_or(HUGE_VAL) : 0;
    totals.push_back({window.step, total_of(window.groups, enough)});
  }
  return totals;
}

Reading LossTotals::of_pass(const Groups& groups) { return total_of(groups, 0); }

}  // namespace rankmeter::detail::presets
