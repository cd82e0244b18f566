#include "summaries/alert_pacer.hpp"

#include <algorithm>
#include <utility>

namespace rankmeter::detail {
namespace {

constexpr int told_at_once = 10;
constexpr Seconds period{60};

}  // namespace

void AlertPacer::add(Alert alert, SteadyTime now) {
  Name& name = names_[alert.meter];
  if (name.told < told_at_once) {
    ++name.told;
    name.next = after(period, now);
    due_.push_back(std::move(alert));
  } else if (!name.joined) {
    name.joined = std::move(alert);
  } else {
    name.joined->nan_count += alert.nan_count;
    name.joined->inf_count += alert.inf_count;
    name.joined->ranks_affected = std::max(name.joined->ranks_affected, alert.ranks_affected);
  }
}

std::vector<Alert> AlertPacer::take(SteadyTime now) {
  for (auto& [text, name] : names_) {
    if (!name.joined || now < name.next) continue;
    due_.push_back(std::move(*name.joined));
    name.joined.reset();
    if (now != never) name.next = after(period, now);
  }
  return std::exchange(due_, {});
}

}  // namespace rankmeter::detail
