#include "incidents/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace rankmeter::detail {
namespace {

std::string why_lost(const OutageNews& news) {
  const std::string they = news.ranks.size() == 1 ? "it" : "they";
  if (news.left) return they + " left without a call to close, by an exception or at exit";
  if (!news.reason.starts_with(other_ranks)) return printable(news.reason);
  return they + news.reason.substr(other_ranks.size());
}

}  // namespace

std::string name_ranks(std::span<const int> ranks, const Hosts& hosts) {
  const std::size_t shown = std::min(ranks.size(), max_culprits);
  std::string text = ranks.size() == 1 ? "rank" : "ranks";
  for (std::size_t i = 0; i < shown; ++i) {
    const char* joint = i + 1 == ranks.size() ? " and" : ",";
    text += fmt::format("{} {}", i == 0 ? "" : joint, ranks[i]);
    const std::string host = hosts.describe(ranks[i]);
    if (i + 1 == shown || hosts.describe(ranks[i + 1]) != host) text += fmt::format(" ({})", host);
  }
  if (shown < ranks.size()) text += fmt::format(" and {} more", ranks.size() - shown);
  return text;
}

std::string note_suffix(std::string_view note) {
  return note.empty() ? "" : "; note: " + printable(note);
}

Incident blame(std::string kind, std::int64_t step, std::span<const int> ranks,
               const Hosts& hosts) {
  const auto shown = ranks.first(std::min(ranks.size(), max_culprits));
  return {.kind = std::move(kind),
          .step = step,
          .ranks = {shown.begin(), shown.end()},
          .host = ranks.empty() ? "" : hosts.of(ranks.front())};
}

Incident to_incident(const OutageNews& news, const Hosts& hosts) {
  Incident incident = blame(news.over ? "rejoined" : "lost", news.step, news.ranks, hosts);
  const std::string who = news.ranks.empty() ? "the other ranks" : name_ranks(news.ranks, hosts);
  if (news.over) {
    incident.message =
        fmt::format("{} rejoined after {:.1f} s{}", who, news.lasted.count(),
                    news.at_close ? ", in time for the close"
                                  : fmt::format(": reports are whole from step {} on", news.step));
  } else {
    incident.note = news.note;
    incident.message = fmt::format(
        "lost {} at step {}: {}. Reports that lack a rank's values are marked partial{}", who,
        news.step, why_lost(news), note_suffix(news.note));
  }
  return incident;
}

Incident to_incident(const SlowRank& slow) {
  return {.kind = "slow_rank",
          .step = slow.step,
          .ranks = {slow.rank},
          .host = slow.host,
          .name = slow.meter,
          .message = slow.message()};
}

Incident to_incident(const Alert& so_far) {
  return {.kind = "nonfinite",
          .step = so_far.step,
          .ranks = {so_far.rank},
          .host = so_far.host,
          .name = so_far.meter,
          .note = so_far.note,
          .message = "so far in this window, " + so_far.message()};
}

}  // namespace rankmeter::detail
