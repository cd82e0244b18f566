#include "delivery/incident_limiter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>

namespace rankmeter::detail {
namespace {

/// The kind whose trouble this one ends. A kind that is not listed is limited like any other.
std::optional<std::string_view> ended_by(std::string_view kind) {
  if (kind == "recovered") return "stall";
  if (kind == "rejoined") return "lost";
  return std::nullopt;
}

}  // namespace

IncidentLimiter::Occurrences IncidentLimiter::admit(Occurrence occurrence, Seconds now) {
  Occurrences told;
  if (const auto ended = ended_by(occurrence.incident.kind)) {
    Bucket& beginnings = buckets_[std::string(*ended)];
    if (beginnings.end_awaited) {
      tell_held(beginnings, told);  // After its end, it would seem to have begun again.
      beginnings.end_awaited = false;
      told.push_back(std::move(occurrence));
      return told;
    }
    if (beginnings.held) {
      beginnings.held_end = std::move(occurrence);
      return told;
    }
  }
  Bucket& bucket = buckets_[occurrence.incident.kind];
  if (bucket.held) ++bucket.left_out;
  bucket.held = std::move(occurrence);
  bucket.held_end.reset();
  if (now >= next_turn(bucket)) {
    spend(bucket, now);
    tell_held(bucket, told);
  }
  return told;
}

IncidentLimiter::Occurrences IncidentLimiter::release(Seconds now) {
  Occurrences told;
  for (auto& [kind, bucket] : buckets_) {
    if (!bucket.held || now < next_turn(bucket)) continue;
    spend(bucket, next_turn(bucket));
    tell_held(bucket, told);
  }
  return told;
}

std::optional<Seconds> IncidentLimiter::next_release() const {
  std::optional<Seconds> next;
  for (const auto& [kind, bucket] : buckets_) {
    if (bucket.held) next = std::min(next.value_or(Seconds::max()), next_turn(bucket));
  }
  return next;
}

Seconds IncidentLimiter::next_turn(const Bucket& bucket) const {
  return bucket.full_at - (rate_.burst - 1) * rate_.period;
}

void IncidentLimiter::spend(Bucket& bucket, Seconds now) const {
  bucket.full_at = std::max(bucket.full_at, now) + rate_.period;
}

void IncidentLimiter::tell_held(Bucket& bucket, Occurrences& told) {
  if (!bucket.held) return;
  if (const std::int64_t count = std::exchange(bucket.left_out, 0); count > 0) {
    bucket.held->incident.message +=
        fmt::format(" ({} more of this kind {} left out)", count, count == 1 ? "was" : "were");
  }
  told.push_back(std::move(*bucket.held));
  bucket.end_awaited = !bucket.held_end;
  if (bucket.held_end) told.push_back(std::move(*bucket.held_end));
  bucket.held.reset();
  bucket.held_end.reset();
}

}  // namespace rankmeter::detail
