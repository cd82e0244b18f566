#include "incidents/last_words.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>
#include <span>
#include <tuple>

#include "incidents/wording.hpp"
#include "meters/sighting_list.hpp"

namespace rankmeter::detail {
namespace {

/// A name that has been alerted in so many windows in a row is hardly news in the next. A letter
/// holds few of those, or a run that has diverged would mail every meter of every rank for ever.
constexpr int max_streak = 3;
constexpr std::size_t max_repeats = 8;
constexpr std::size_t max_waiting = 4 * max_sightings;
constexpr std::size_t max_remembered = 1 << 14;
constexpr std::size_t alerts_per_letter = 1024;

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
    const auto streak = streaks_.find(sighting.name);
    const bool is_news =
        streak == streaks_.end() || streak->second < max_streak || waiting_.size() < max_repeats;
    if (is_news && precedes(ended_, sighting.stamp) && waiting_.size() < max_waiting) {
      waiting_.push_back({std::move(sighting), steady_now()});
    }
  }
}

void LastWords::speak(Seconds age) {
  // Ranks that flush each meter by itself have no mail until their first flush.
  if (parts_.rank != 0 && parts_.post.is_to_come() && age > Seconds::zero()) return;
  std::vector<Waiting> due;
  {
    const Lock lock(mutex_);
    if (waiting_.empty() || steady_now() - waiting_.front().since < age) return;
    due.swap(waiting_);  // With the later ones, which are most likely its effects.
  }
  std::vector<Sighting> sightings;
  sightings.reserve(due.size());
  for (Waiting& one : due) sightings.push_back(std::move(one.sighting));
  sort_by_stamp(sightings);
  std::vector<Word> words;
  for (Sighting& sighting : sightings) {
    Circumstances where = parts_.trail.of(sighting.stamp);
    words.push_back({.since = where.since,
                     .alert = {.meter = std::move(sighting.name),
                               .step = sighting.step.value_or(where.step),
                               .rank = parts_.rank,
                               .host = parts_.hosts.of(parts_.rank),
                               .nan_count = static_cast<std::int64_t>(sighting.nans),
                               .inf_count = static_cast<std::int64_t>(sighting.infs),
                               .ranks_affected = 1,
                               .world_size = parts_.size,
                               .note = std::move(where.note)}});
  }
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
    if (alerts.empty() && streaks_.empty()) return alerts;
    std::map<std::string, int> streaks;
    for (const Alert& alert : alerts) {
      const auto before = streaks_.find(alert.meter);
      streaks[alert.meter] =
          1 + (before != streaks_.end() ? std::min(before->second, max_streak) : 0);
    }
    streaks_ = std::move(streaks);
  }
  const Lock lock(mutex_);
  std::set<std::string_view> alerted;
  for (const Alert& alert : alerts) alerted.insert(alert.meter);
  std::erase_if(waiting_, [&](const Waiting& one) {
    return precedes(one.sighting.stamp, window.end) && alerted.contains(one.sighting.name);
  });
  if (!window.number) return alerts;

  std::vector<Alert> untold;
  std::vector<Word> words;
  for (Alert& alert : alerts) {
    if (parts_.rank == 0) {
      // The alert of a whole window is the earliest of all.
      const Told told{alone ? alert.step : std::numeric_limits<std::int64_t>::min(), true};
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
      const std::optional<Told> before = record(since, alert, {alert.step, ended});
      if (ended && !(before && before->as_alert)) {
        heard.alerts.push_back(std::move(alert));
      } else if (!before || alert.step < before->step) {
        heard.so_far.push_back(std::move(alert));
      }
    }
  }
  return heard;
}

std::optional<LastWords::Told> LastWords::record(WindowId since, const Alert& alert, Told told) {
  if (told_.size() == max_remembered) told_.erase(told_.begin());
  const auto [place, added] = told_.emplace(std::pair(since, alert.meter), told);
  if (added) return std::nullopt;
  Told& known = place->second;
  return std::exchange(known, {std::min(known.step, told.step), known.as_alert || told.as_alert});
}

}  // namespace rankmeter::detail
