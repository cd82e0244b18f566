#include "incidents/model/culprit.hpp"

#include <algorithm>
#include <array>
#include <set>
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
  int update;
};

/// This rank's, causes first.
std::vector<Alarm> alarms_of(const Meters& meters, const Sites& sites) {
  std::vector<Alarm> alarms;
  for (const auto& [meter, found] : meters) {
    const std::optional<Use> use = use_of(meter);
    if (!use || !is_alarm(*use) || !found.own_first) continue;
    if (auto site = sites.find(meter)) {
      const BadWrite write = *found.own_first;
      alarms.push_back({&meter, &found, write, std::move(*site),
                        sites.updates_before(write.stamp.tick, write.stamp.order)});
    }
  }
  std::ranges::sort(alarms, {}, [](const Alarm& alarm) {
    return std::tuple(alarm.write.step, alarm.update, pass_of(phase_of(alarm.site.side)),
                      alarm.write.stamp.tick, alarm.write.stamp.order);
  });
  return alarms;
}

/// What went before the first alarm. A meter knows only its first bad write in the window. A module
/// that coped with such an input then, as with missing labels, is taken to have got one again.
class Evidence {
 public:
  Evidence(const Meters& meters, const Sites& sites, Stamp alarm)
      : meters_(meters), sites_(sites), alarm_(alarm) {}

  /// The module whose forward made it, or nothing if it was in the batch.
  [[nodiscard]] std::optional<std::string> maker(const Site& output) const {
    if (output.is_link) return maker_among_links(output);
    std::optional<std::string> module = output.subject;
    std::set<std::string> visited;  // A module that is called twice may feed itself.
    while (module && visited.insert(*module).second) {
      const Kin kin = sites_.kin_of(*module);
      // A −inf may be a mask, so it is no alarm. It is the cause once a module turns it into one.
      if (holds(Clue::bad_input, *module)) {
        module = kin.caller();
      } else if (kin.source && holds(Clue::masked_output, *kin.source)) {
        module = kin.source;
      } else if (holds(Clue::masked_input, *module)) {
        const auto before = output_before(*module);
        const bool came_from_it = before && holds(Clue::masked_output, before->subject);
        module = came_from_it ? std::optional(before->subject) : kin.caller();
      }
    }
    return module;
  }

 private:
  [[nodiscard]] bool holds(Clue clue, const std::string& module) const {
    const auto found = meters_.find(private_name(Use::evidence, name_of(clue, module)));
    if (found == meters_.end()) return false;
    const std::optional<BadWrite>& first = found->second.own_first;
    return first && !precedes(alarm_, first->stamp);
  }
  [[nodiscard]] std::optional<Site> output_before(const std::string& module) const {
    const auto input = sites_.find(private_name(Use::evidence, name_of(Clue::bad_input, module)));
    return input ? sites_.next_output(*input, -1) : std::nullopt;
  }
  [[nodiscard]] std::optional<std::string> maker_among_links(Site link) const {
    std::optional<Site> before = sites_.next_output(link, -1);
    while (before && holds(Clue::masked_output, before->subject)) {
      link = std::move(*before);
      before = sites_.next_output(link, -1);
    }
    const std::string model = sites_.kin_of(link.subject).parent.value_or("");
    const bool given =
        holds(Clue::bad_input, model) || (!before && holds(Clue::masked_input, model));
    return given ? std::nullopt : std::optional(link.subject);
  }

  const Meters& meters_;
  const Sites& sites_;
  Stamp alarm_;
};

/// The module whose backward made it, or nothing if the model was given it.
std::optional<std::string> maker_going_back(const Site& site, const Sites& sites) {
  if (site.side == Side::input_grad) return site.subject;
  if (!site.is_link) return sites.kin_of(site.subject).caller();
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
              .nan_count = static_cast<std::int64_t>(first.found->nans),
              .inf_count = static_cast<std::int64_t>(first.found->infs),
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
  return Culprit{std::move(alert), *first.meter, first.write.stamp,
                 first.update,     site.place,   site.stage};
}

bool was_given(const Alert& origin) {
  return origin.phase == "input" || (origin.phase == "backward" && origin.module == "loss");
}

int pass_of(const Alert& origin) { return pass_of(origin.phase); }

int precedence(const Alert& origin) { return 2 * pass_of(origin) + (was_given(origin) ? 1 : 0); }

}  // namespace rankmeter::detail
