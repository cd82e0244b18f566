#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/diagnostics.hpp"
#include "base/locks.hpp"
#include "comm/hosts.hpp"
#include "comm/post.hpp"
#include "incidents/model/culprit.hpp"
#include "incidents/trail.hpp"
#include "meters/sighting.hpp"
#include "model/sites.hpp"
#include "window/window.hpp"

namespace rankmeter::detail {

/// Gets each NaN to the primary without waiting for its window, which may never end, and sees that
/// it is alerted once. Thread-safe.
///
/// The news is a "nonfinite" incident with the counts of the first bad write, at the last step that
/// ended plus 1. Of meters that were bad in each of the last three windows, only the first eight
/// get one. If the primary does not take it within 3 s, the rank prints it on its own standard
/// error.
class LastWords {
 public:
  /// Most windows that end at all end sooner, and their alert is then all that is told.
  static constexpr Seconds patience{0.2};

  struct Parts {
    int rank;
    int size;
    Trail& trail;
    const Sites& sites;
    Post& post;
    const Hosts& hosts;
    Diagnostics& diagnostics;
    std::function<std::vector<Sighting>()> take_sightings;
  };
  /// What the primary has heard, in the order of each rank's writes.
  struct Heard {
    std::vector<Alert> so_far;  ///< In windows that have not ended.
    std::vector<Alert> alerts;  ///< Of windows that their ranks ended alone.
  };

  explicit LastWords(Parts parts) : parts_(std::move(parts)) {}

  /// Takes note of new sightings, while the trail still has their steps.
  void gather();
  /// Sends those that have waited that long.
  void speak(Seconds age);
  /// A window has ended with these alerts. On the primary, it returns those that have not been told
  /// yet. Another rank mails them if it was `alone`.
  std::vector<Alert> end_window(const Window& window, std::vector<Alert> alerts, bool alone);
  /// On the primary: what is new in the letters that have come.
  Heard hear();
  /// That write to a watched model's meter, unless its window has ended or had too many.
  std::optional<Sighting> find_sighting(const std::string& meter, Stamp stamp);

 private:
  struct Waiting {
    Sighting sighting;
    SteadyTime since;
  };
  /// What has been told of one name in one window.
  struct Told {
    std::pair<std::int64_t, int> when{};  // The step, and an origin's `precedence`.
    bool as_alert = false;
  };

  /// This rank's word on the watched models in that window, if they have raised an alarm.
  std::optional<Culprit> find_culprit_since(WindowId since);

  /// Records it. Returns what was told before, if anything.
  std::optional<Told> record(WindowId since, const Alert& alert, Told told)
      RANKMETER_REQUIRES(mutex_);

  Parts parts_;
  Mutex mutex_{LockOrder::trouble};
  std::vector<Waiting> waiting_ RANKMETER_GUARDED_BY(mutex_);
  /// Those of watched models, evidence too, until their window has ended.
  std::vector<Sighting> in_models_ RANKMETER_GUARDED_BY(mutex_);
  /// For how many windows in a row each name has been alerted.
  std::map<std::string, int> streaks_ RANKMETER_GUARDED_BY(mutex_);
  Stamp ended_ RANKMETER_GUARDED_BY(mutex_){-1, 0};
  std::map<std::pair<WindowId, std::string>, Told> told_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
