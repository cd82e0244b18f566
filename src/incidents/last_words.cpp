#include "incidents/last_words.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>
#include <span>
#include <tuple>

#include "incidents/wording.hpp"
#include "meters/sighting_list.hpp"
#include "model/names.hpp"

namespace rankmeter::detail {
namespace {

/// A name that has been alerted in so many windows in a row is hardly news in the next. A letter
/// holds few of those, or a run that has diverged would mail every meter of every rank for ever.
constexpr int max_streak = 3;
constexpr std::size_t max_repeats = 8;
constexpr std::size_t max_waiting = 4 * max_sightings;
constexpr std::size_t max_remembered = 1 << 14;
constexpr std::size_t alerts_per_letter = 1024;
/// The all-reduce spreads a NaN to every rank's gradients. Its maker's letter should come first.
constexpr auto head_start = std::chrono::milliseconds(400);

/// All the meters of watched models are told of as one, which has no name.
const std::string& subject_of(const std::string& meter, bool in_model) {
  static const std::string models;
  return in_model ? models : meter;
}
const std::string& subject_of(const Alert& alert) {
  return subject_of(alert.meter, is_origin(alert));
}
const std::string& subject_of(const Sighting& sighting) {
  return subject_of(sighting.name, use_of(sighting.name).has_value());
}

std::pair<std::int64_t, int> when_of(const Alert& alert) {
  return {alert.step, is_origin(alert) ? precedence(alert) : 0};
}

/// Of origins that come at once, only the cause is news. If several ranks claim it, none is sure.
void add_so_far(std::vector<Alert>& heard, Alert alert, bool is_news) {
  const auto rival = is_origin(alert) ? std::ranges::find_if(heard, is_origin) : heard.end();
  if (rival == heard.end()) {
    if (is_news) heard.push_back(std::move(alert));
  } else if (when_of(alert) < when_of(*rival)) {
    *rival = std::move(alert);
  } else if (when_of(alert) == when_of(*rival) && alert.module == rival->module &&
             alert.rank != rival->rank) {
    if (alert.rank < rival->rank) *rival = std::move(alert);
    rival->rank_uncertain = !was_given(*rival);
  }
}

struct Word {
  WindowId since;
  bool ended = false;
  Alert alert;

  static auto members(auto& self) { return std::tie(self.since, self.ended, self.alert); }
};

bool send(Post& post, std::span<const Word> words, const std::string& last_resort) {
  bool sent = true;
  for (std::size_t first = 0; first < words.size(); first += alerts_per_letter) {
    const auto some = words.subspan(first, std::min(alerts_per_letter, words.size() - first));
    sent &= post.send(Topic::nonfinite, std::vector(some.begin(), some.end()),
                      {.text = first == 0 ? last_resort : ""});
  }
  return sent;
}

}  // namespace

void LastWords::gather() {
  std::vector<Sighting> sightings = parts_.take_sightings();
  if (sightings.empty()) return;
  const Lock lock(mutex_);
  for (Sighting& sighting : sightings) {
    parts_.trail.keep(sighting.stamp);
    const std::optional<Use> use = use_of(sighting.name);
    if (use && precedes(ended_, sighting.stamp) && in_models_.size() < max_waiting) {
      in_models_.push_back(sighting);
    }
    if (use && !is_alarm(*use)) continue;
    const auto streak = streaks_.find(subject_of(sighting));
    const bool is_news =
        streak == streaks_.end() || streak->second < max_streak || waiting_.size() < max_repeats;
    if (is_news && precedes(ended_, sighting.stamp) && waiting_.size() < max_waiting) {
      const bool yields = use == Use::parameter && parts_.size > 1;
      waiting_.push_back({std::move(sighting), steady_now() + head_start * (yields ? 1 : 0)});
    }
  }
}

std::optional<Sighting> LastWords::find_sighting(const std::string& meter, Stamp stamp) {
  gather();
  const Lock lock(mutex_);
  const auto found = std::ranges::find_if(in_models_, [&](const Sighting& one) {
    return one.name == meter && one.stamp.tick == stamp.tick;
  });
  return found != in_models_.end() ? std::optional(*found) : std::nullopt;
}

std::optional<Culprit> LastWords::find_culprit_since(WindowId since) {
  std::vector<Sighting> sightings;
  {
    const Lock lock(mutex_);
    sightings = in_models_;
  }
  sort_by_stamp(sightings);
  std::map<std::string, NonFinite> meters;
  for (const Sighting& sighting : sightings) {
    const Circumstances where = parts_.trail.of(sighting.stamp);
    if (where.since != since) continue;
    meters.try_emplace(sighting.name, NonFinite{sighting.nans, sighting.infs,
                                                BadWrite{where.step, sighting.stamp}});
  }
  return find_culprit(meters, parts_.sites);
}

void LastWords::speak(Seconds age) {
  // Ranks that flush each meter by itself have no mail until their first flush.
  if (parts_.rank != 0 && parts_.post.is_to_come() && age > Seconds::zero()) return;
  std::vector<Waiting> due;
  {
    const Lock lock(mutex_);
    if (waiting_.empty()) return;
    if (age > Seconds::zero() && steady_now() - waiting_.front().since < age) return;
    due.swap(waiting_);  // With the later ones, which are most likely its effects.
  }
  std::vector<Sighting> sightings;
  sightings.reserve(due.size());
  for (Waiting& one : due) sightings.push_back(std::move(one.sighting));
  sort_by_stamp(sightings);
  std::vector<Word> words;
  const auto add_word = [&](Alert alert, Circumstances where) {
    alert.rank = parts_.rank;
    parts_.hosts.locate(alert);
    alert.ranks_affected = 1;
    alert.world_size = parts_.size;
    alert.note = std::move(where.note);
    words.push_back({.since = where.since, .alert = std::move(alert)});
  };
  bool models_told = false;
  for (Sighting& sighting : sightings) {
    const Circumstances where = parts_.trail.of(sighting.stamp);
    if (!use_of(sighting.name)) {
      add_word({.meter = std::move(sighting.name),
                .step = sighting.step.value_or(where.step),
                .nan_count = static_cast<std::int64_t>(sighting.nans),
                .inf_count = static_cast<std::int64_t>(sighting.infs)},
               where);
    } else if (!std::exchange(models_told, true)) {
      std::optional<Culprit> culprit = find_culprit_since(where.since);
      if (!culprit) continue;
      culprit->alert.rank_uncertain = culprit->alert.phase == "gradient" && parts_.size > 1;
      add_word(std::move(culprit->alert), parts_.trail.of(culprit->stamp));
    }
  }
  if (words.empty()) return;
  std::string text = to_incident(words.front().alert).message;
  if (words.size() > 1) text += fmt::format(" (and {} more)", words.size() - 1);
  const bool is_heard = parts_.rank == 0 || parts_.post.is_live();
  if (!is_heard || !send(parts_.post, words, text)) parts_.diagnostics.warn(text);
}

std::vector<Alert> LastWords::end_window(const Window& window, std::vector<Alert> alerts,
                                         bool alone) {
  gather();
  {
    const Lock lock(mutex_);
    // A device that was too late for the window may yet come to its writes.
    if (window.end.order == infinity && !window.device_lost) ended_ = window.end;
    std::erase_if(in_models_,
                  [ended = ended_](const Sighting& one) { return precedes(one.stamp, ended); });
    if (alerts.empty() && streaks_.empty()) return alerts;
    std::map<std::string, int> streaks;
    for (const Alert& alert : alerts) {
      const auto before = streaks_.find(subject_of(alert));
      streaks[subject_of(alert)] =
          1 + (before != streaks_.end() ? std::min(before->second, max_streak) : 0);
    }
    streaks_ = std::move(streaks);
  }
  const Lock lock(mutex_);
  std::set<std::string_view> alerted;
  for (const Alert& alert : alerts) alerted.insert(subject_of(alert));
  std::erase_if(waiting_, [&](const Waiting& one) {
    return precedes(one.sighting.stamp, window.end) && alerted.contains(subject_of(one.sighting));
  });
  if (!window.number) return alerts;

  std::vector<Alert> untold;
  std::vector<Word> words;
  for (Alert& alert : alerts) {
    if (parts_.rank == 0) {
      // The alert of a whole window is the earliest of all.
      Told told{when_of(alert), true};
      if (!alone) told.when.first = std::numeric_limits<std::int64_t>::min();
      if (!record(window.since, alert, told).value_or(Told{}).as_alert) {
        untold.push_back(std::move(alert));
      }
    } else if (alone) {
      words.push_back({window.since, true, std::move(alert)});
    }
  }
  send(parts_.post, words, "");
  return untold;
}

LastWords::Heard LastWords::hear() {
  Heard heard;
  const Lock lock(mutex_);
  for (auto& [rank, words] : parts_.post.receive<std::vector<Word>>(Topic::nonfinite)) {
    for (auto& [since, ended, alert] : words) {
      const std::optional<Told> before = record(since, alert, {when_of(alert), ended});
      if (ended && !(before && before->as_alert)) {
        heard.alerts.push_back(std::move(alert));
      } else {
        const bool is_news = !before || when_of(alert) < before->when;
        add_so_far(heard.so_far, std::move(alert), is_news);
      }
    }
  }
  return heard;
}

std::optional<LastWords::Told> LastWords::record(WindowId since, const Alert& alert, Told told) {
  if (told_.size() == max_remembered) told_.erase(told_.begin());
  const auto [place, added] = told_.emplace(std::pair(since, subject_of(alert)), told);
  if (added) return std::nullopt;
  Told& known = place->second;
  return std::exchange(known, {std::min(known.when, told.when), known.as_alert || told.as_alert});
}

}  // namespace rankmeter::detail
