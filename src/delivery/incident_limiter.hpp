#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter::detail {

/// An incident on its way to an outlet.
struct Occurrence {
  Incident incident{};
  std::optional<Alert> so_far{};  ///< See `BuiltInSink::on_early_alert`.
};

/// A token bucket: `burst` incidents at once, and one more in each `period`.
struct IncidentRate {
  int burst;
  Seconds period;
};

/// For files and sinks. One NaN may spread to every meter of a large model within a step.
inline constexpr IncidentRate rate_for_records{2048, Seconds(1)};
/// For the console, `on_incident` and W&B.
inline constexpr IncidentRate rate_for_people{8, Seconds(60)};

/// Thins out one outlet's incidents, each kind by itself. Not thread-safe.
///
/// Of those that exceed the rate it holds the latest until its turn comes, because the last stall
/// of many may be the one that never ends. That one's message says how many were left out. The end
/// of a trouble, such as "recovered", costs nothing and is told if and when its beginning is.
class IncidentLimiter {
 public:
  using Occurrences = std::vector<Occurrence>;

  explicit IncidentLimiter(IncidentRate rate) : rate_(rate) {}

  /// What to tell now that this has happened. `now` is on any one clock.
  Occurrences admit(Occurrence occurrence, Seconds now);
  /// What was held, and is due by `now`. `Seconds::max()` gives all, for the close.
  Occurrences release(Seconds now);
  /// When `release` next has something.
  [[nodiscard]] std::optional<Seconds> next_release() const;

 private:
  struct Bucket {
    Seconds full_at = Seconds::min();
    std::optional<Occurrence> held{};
    std::optional<Occurrence> held_end{};  ///< Of the trouble that `held` began.
    std::int64_t left_out = 0;
    bool end_awaited = false;  ///< One was told, and no end since.
  };

  [[nodiscard]] Seconds next_turn(const Bucket& bucket) const;
  void spend(Bucket& bucket, Seconds now) const;
  static void tell_held(Bucket& bucket, Occurrences& told);

  IncidentRate rate_;
  std::map<std::string, Bucket, std::less<>> buckets_;
};

}  // namespace rankmeter::detail
