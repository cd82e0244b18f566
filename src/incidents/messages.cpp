// The words in which alerts and slow ranks are told, in C++, in Python and in `rankmeter show`.
#include <fmt/format.h>

#include "base/text.hpp"
#include "incidents/model/culprit.hpp"
#include "incidents/wording.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter {
namespace {

std::string describe(const std::vector<Alert>& alerts) {
  if (alerts.empty()) throw std::invalid_argument("a NonFiniteError needs an alert");
  const std::string first = alerts.front().message();
  return alerts.size() == 1 ? first : fmt::format("{} (and {} more)", first, alerts.size() - 1);
}

/// "rank 5 (node12)", for an `Alert` or a `SlowRank`.
template <typename Finding>
std::string culprit_of(const Finding& finding) {
  return fmt::format("rank {} ({}{})", finding.rank, detail::printable(finding.host),
                     detail::global_rank_suffix(finding.rank, finding.global_rank));
}

std::string cause_of(const Alert& origin) {
  const std::string who =
      origin.module.empty() ? "the model's own code" : detail::printable(origin.module);
  if (origin.phase == "input") {
    return "it was in the model's input, and first showed in " + detail::printable(origin.meter);
  }
  if (detail::was_given(origin)) return "the loss sent it back into the model";
  if (origin.phase == "forward") return who + " made it in the forward pass, from finite input";
  if (origin.phase == "backward") {
    return who + " made it in the backward pass, from a finite gradient";
  }
  return fmt::format("it was in the {} of {}", detail::printable(origin.phase), who);
}

std::string describe_origin(const Alert& origin) {
  std::string text =
      fmt::format("first {} at step {} on {}: {}", origin.nan_count > 0 ? "nan" : "inf",
                  origin.step, culprit_of(origin), cause_of(origin));
  if (origin.rank_uncertain) text += "; the rank is uncertain, as a collective may have spread it";
  if (origin.followed > 0) {
    text += fmt::format("; {} later meter{} followed", origin.followed,
                        origin.followed == 1 ? "" : "s");
  }
  return text + detail::note_suffix(origin.note);
}

}  // namespace

std::string Alert::message() const {
  if (detail::is_origin(*this)) return describe_origin(*this);
  return fmt::format(
      "meter {} contained a nan or inf: first at step {} on {}; {} NaN, {} Inf, on {} of {} "
      "rank{}{}",
      detail::printable(meter), step, culprit_of(*this), nan_count, inf_count, ranks_affected,
      world_size, world_size == 1 ? "" : "s", detail::note_suffix(note));
}

std::string SlowRank::message() const {
  return fmt::format(
      "{} is slow in {}: {:.3g} s, {:.1f} times the other ranks' mean, since step {}",
      culprit_of(*this), detail::printable(meter), seconds, ratio, step);
}

NonFiniteError::NonFiniteError(std::vector<Alert> alerts)
    : std::runtime_error(describe(alerts)), alerts_(std::move(alerts)) {}

}  // namespace rankmeter
