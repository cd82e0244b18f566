#include "incidents/model/culprit.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "model/names.hpp"

namespace rankmeter::detail {
namespace {

using Meters = std::map<std::string, NonFinite>;

/// By `Side`.
constexpr std::array<std::string_view, 6> phases{"input",    "forward",  "backward",
                                                 "backward", "gradient", "weight"};

std::string_view phase_of(Side side) { return phases.at(static_cast<std::size_t>(side)); }

/// Input and forward are one pass.
int pass_of(std::string_view phase) {
  return std::max(1, static_cast<int>(std::ranges::find(phases, phase) - phases.begin()));
}

struct Alarm {
  const std::string* meter;
  const NonFinite* found;
  BadWrite write;
  Site site;
};

/// This rank's, causes first.
std::vector<Alarm> alarms_of(const Meters& meters, const Sites& sites) {
  std::vector<Alarm> alarms;
  for (const auto& [meter, found] : meters) {
    const std::optional<Use> use = use_of(meter);
    if (!use || !is_alarm(*use) || !found.own_first) continue;
    if (auto site = sites.find(meter)) {
      alarms.push_back({&meter, &found, *found.own_first, std::move(*site)});
    }
  }
  std::ranges::sort(alarms, {}, [](const Alarm& alarm) {
    return std::tuple(alarm.write.step, pass_of(phase_of(alarm.site.side)), alarm.write.stamp.tick,
                      alarm.write.stamp.order);
  });
  return alarms;
}

/// What went before the first alarm. A meter knows only its first bad write in the window, so
/// evidence that did no harm in an earlier step does not count in this one.
class Evidence {
 public:
  Evidence(const Meters& meters, const Sites& sites, Stamp alarm)
      : meters_(meters), sites_(sites), alarm_(alarm) {}

  /// The module whose forward made it, or nothing if it was in the batch.
  [[nodiscard]] std::optional<std::string> maker(const Site& output) const {
    if (output.is_link && is_given(output.parent.value_or(""))) return std::nullopt;
    const std::optional<Site> before = sites_.next_output(output, -1);
    std::optional<std::string> module = output.subject;
    // A −inf may be a mask, so it is no alarm. It is the cause once a module turns it into one.
    if (is_given(output.subject) || (before && seen(masked_meter(before->subject)))) {
      module = first_masked().value_or(output.subject);
    }
    while (module && is_given(*module)) {
      module = sites_.find(input_meter(*module)).value_or(Site{}).parent;
    }
    return module;
  }

 private:
  [[nodiscard]] std::optional<double> seen(const std::string& meter) const {
    const auto found = meters_.find(meter);
    if (found == meters_.end()) return std::nullopt;
    const Stamp stamp = found->second.own_first.value_or(BadWrite{0, {-1, 0}}).stamp;
    const bool counts = stamp.tick == alarm_.tick && stamp.order <= alarm_.order;
    return counts ? std::optional(stamp.order) : std::nullopt;
  }
  [[nodiscard]] bool is_given(const std::string& module) const {
    return seen(input_meter(module)).has_value();
  }
  [[nodiscard]] std::optional<std::string> first_masked() const {
    std::optional<std::string> first;
    double earliest = infinity;
    for (const auto& [meter, found] : meters_) {
      const double order = seen(meter).value_or(infinity);
      if (order >= earliest) continue;
      const std::optional<Site> site = sites_.find(meter);
      if (!site || meter != masked_meter(site->subject)) continue;
      earliest = order;
      first = site->subject;
    }
    return first;
  }

  const Meters& meters_;
  const Sites& sites_;
  Stamp alarm_;
};

/// The module whose backward made it, or nothing if the model was given it.
std::optional<std::string> maker_going_back(const Site& site, const Sites& sites) {
  if (site.side == Side::input_grad) return site.subject;
  if (!site.is_link) return site.parent;
  const std::optional<Site> output =
      sites.find(private_name(Use::activation, titled("output", site.subject)));
  const std::optional<Site> next = output ? sites.next_output(*output, 1) : std::nullopt;
  return next ? std::optional(next->subject) : std::nullopt;
}

bool is_drawn(const std::string& meter) { return is_shown(use_of(meter).value_or(Use::check)); }

}  // namespace

std::optional<Culprit> find_culprit(const Meters& meters, const Sites& sites) {
  const std::vector<Alarm> alarms = alarms_of(meters, sites);
  if (alarms.empty()) return std::nullopt;
  const Alarm& first = alarms.front();
  const Site& site = first.site;
  const auto drawn = std::ranges::find_if(alarms, [&](const Alarm& alarm) {
    return alarm.write.step == first.write.step && is_drawn(*alarm.meter);
  });
  const Alarm& named = drawn != alarms.end() ? *drawn : first;

  Alert alert{.meter = std::string(shown_name(*named.meter)),
              .step = first.write.step,
              .nan_count = static_cast<std::int64_t>(named.found->nans),
              .inf_count = static_cast<std::int64_t>(named.found->infs),
              .module = site.subject,
              .phase = std::string(phase_of(site.side)),
              .followed = std::ranges::count_if(meters, [&](const auto& entry) {
                return is_drawn(entry.first) && &entry.first != named.meter;
              })};
  if (site.side == Side::output) {
    const auto maker = Evidence(meters, sites, first.write.stamp).maker(site);
    alert.module = maker.value_or("input");
    if (!maker) alert.phase = phase_of(Side::input);
  } else if (site.side == Side::output_grad || site.side == Side::input_grad) {
    alert.module = maker_going_back(site, sites).value_or("loss");
  }
  return Culprit{std::move(alert), first.write.stamp, site.place, site.stage};
}

bool was_given(const Alert& origin) {
  return origin.phase == "input" || (origin.phase == "backward" && origin.module == "loss");
}

int precedence(const Alert& origin) {
  return 2 * pass_of(origin.phase) + (was_given(origin) ? 1 : 0);
}

}  // namespace rankmeter::detail
