#include "incidents/verdict.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <span>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "incidents/wording.hpp"

namespace rankmeter::detail {
namespace {

using State = Position::State;

constexpr std::size_t max_groups_told = 8;

struct Group {
  const Position* position = nullptr;  // The first rank's.
  std::vector<int> ranks;
  bool guilty = false;
};

/// From the coarsest to the finest. A finer one is used only if all ranks share the coarser ones,
/// since ranks that merely wait may be at any line of a loop.
constexpr std::array<std::string (*)(const Position&), 5> distinctions = {
    [](const Position& at) {
      return fmt::format("{} {} {}", at.state == State::closing, at.step, at.timer);
    },
    [](const Position& at) { return at.state == State::closing ? "" : at.frames.own; },
    [](const Position& at) { return fmt::to_string(at.progress); },
    [](const Position& at) { return fmt::to_string(at.gpu_busy); },
    [](const Position& at) { return at.frames.library; }};

/// The ranks that stand still, with the largest group last.
std::vector<Group> group_ranks(const std::map<int, Position>& positions) {
  std::map<std::string, Group> by_key;
  for (const auto& key_of : distinctions) {
    by_key.clear();
    for (const auto& [rank, position] : positions) {
      if (position.state == State::active) continue;
      Group& group = by_key[key_of(position)];
      if (group.ranks.empty()) group.position = &position;
      group.ranks.push_back(rank);
    }
    if (by_key.size() > 1) break;
  }
  std::vector<Group> groups;
  groups.reserve(by_key.size());
  for (auto& [key, group] : by_key) groups.push_back(std::move(group));
  std::ranges::sort(
      groups, {}, [](const Group& group) { return std::pair(group.ranks.size(), group.ranks[0]); });
  return groups;
}

bool is_behind(const Position& one, const Position& other) {
  if (one.state == State::closing || other.state == State::closing) {
    return one.state != State::closing;
  }
  if (one.step != other.step) return one.step < other.step;
  return one.progress >= 0 && one.progress < other.progress;
}

void find_the_guilty(std::vector<Group>& groups) {
  if (groups.size() < 2) return;
  const Group& largest = groups.back();
  if (largest.ranks.size() > groups[groups.size() - 2].ranks.size()) {
    // A host runs ahead of its GPU, so some of the ranks that only wait may be further on.
    const auto few = std::span(groups).first(groups.size() - 1);
    const auto lags = [&](const Group& few_of) {
      return is_behind(*few_of.position, *largest.position);
    };
    const bool any_lags = std::ranges::any_of(few, lags);
    for (Group& group : few) group.guilty = !any_lags || lags(group);
    return;
  }
  for (Group& group : groups) {
    const auto is_ahead = [&](const Group& other) {
      return is_behind(*group.position, *other.position);
    };
    const auto lags = [&](const Group& other) {
      return is_behind(*other.position, *group.position);
    };
    group.guilty = std::ranges::any_of(groups, is_ahead) && std::ranges::none_of(groups, lags);
  }
}

std::string frames_text(const Frames& frames) {
  if (frames.own.empty() || frames.library.empty()) return frames.own + frames.library;
  return fmt::format("{}, inside {}", frames.own, frames.library);
}

/// Completes "rank 5 is …".
std::string in_full(const Position& at) {
  if (at.state == State::closing) return "in close";
  std::string text = fmt::format("at step {}", at.step);
  if (!at.timer.empty()) text = fmt::format("in {} {}", at.timer, text);
  if (const std::string frames = frames_text(at.frames); !frames.empty()) text += ", " + frames;
  if (at.gpu_busy) text += ", with work outstanding on the GPU";
  return text;
}

/// The same, but a timer is enough where it is all that tells them from the culprit.
std::string in_short(const Position& at, const Position& culprit) {
  const bool suffices = at.state == State::stuck && !at.timer.empty() &&
                        at.timer != culprit.timer && at.step == culprit.step;
  return suffices ? "in " + at.timer : in_full(at);
}

std::string clause(std::span<const int> ranks, bool are_the_rest, std::string_view where,
                   const Hosts& hosts) {
  if (ranks.size() == 1) return fmt::format("{} is {}", name_ranks(ranks, hosts), where);
  if (are_the_rest) return fmt::format("the other {} are {}", ranks.size(), where);
  return fmt::format("{} are {}", name_ranks(ranks, hosts), where);
}

std::string lead(double seconds) {
  return seconds < 10 ? fmt::format("no step for {:.2g} s: ", seconds)
                      : fmt::format("no step for {:.0f} s: ", seconds);
}

}  // namespace

Verdict judge(const std::map<int, Position>& positions, int size, double seconds,
              const Hosts& hosts) {
  std::vector<int> silent;
  std::vector<int> moving;
  for (int rank = 0; rank < size; ++rank) {
    const auto found = positions.find(rank);
    if (found == positions.end()) silent.push_back(rank);
    if (found != positions.end() && found->second.state == State::active) moving.push_back(rank);
  }
  std::vector<Group> groups = group_ranks(positions);
  assert(!groups.empty());
  const bool one_group = groups.size() == 1;
  // Where some step on, ranks do not wait for each other, and one that steps reads no question.
  const bool blames_silence = !silent.empty() && moving.empty();
  if (!blames_silence) {
    find_the_guilty(groups);
    if (one_group) groups[0].guilty = size == 1 || !moving.empty();
  }
  std::ranges::sort(groups, {}, [](const Group& group) {
    return std::tuple(!group.guilty, group.ranks.size(), group.ranks[0]);
  });

  std::vector<int> culprits = blames_silence ? silent : std::vector<int>();
  for (const Group& group : groups) {
    if (group.guilty) culprits.insert(culprits.end(), group.ranks.begin(), group.ranks.end());
  }
  std::ranges::sort(culprits);

  std::vector<std::string> clauses;
  if (blames_silence) {
    clauses.push_back(clause(silent, false, "silent (stopped, dead or cut off)", hosts));
  }
  const Position& first = *groups.front().position;
  for (const Group& group : groups) {
    const bool is_last = &group == &groups.back();
    if (one_group && culprits.empty()) {
      clauses.push_back(fmt::format("all {} ranks are {}", size, in_full(first)));
    } else if (clauses.size() < max_groups_told || is_last) {
      const bool is_rest = is_last && !group.guilty && !culprits.empty() && moving.empty() &&
                           groups.size() <= max_groups_told;
      const bool only_waits = !group.guilty && groups.front().guilty;
      clauses.push_back(
          clause(group.ranks, is_rest,
                 only_waits ? in_short(*group.position, first) : in_full(*group.position), hosts));
    } else if (clauses.size() == max_groups_told) {
      clauses.emplace_back("more ranks are elsewhere");
    }
  }
  if (!moving.empty()) clauses.push_back(clause(moving, silent.empty(), "still stepping", hosts));
  if (!silent.empty() && !blames_silence) {
    clauses.push_back(name_ranks(silent, hosts) + " did not answer");
  }

  // A rank that has closed is at no step, and neither is a silent one.
  const auto stuck = std::ranges::find(groups, State::stuck,
                                       [](const Group& group) { return group.position->state; });
  const bool has_culprit = !blames_silence && !culprits.empty();
  const Position& at = has_culprit ? positions.at(culprits.front()) : *stuck->position;
  Verdict verdict{.incident =
                      blame("stall", at.state == State::stuck ? at.step : stuck->position->step,
                            culprits, hosts)};
  if (has_culprit || (one_group && !blames_silence)) verdict.incident.name = at.timer;
  if (has_culprit) verdict.incident.note = at.note;
  verdict.incident.message = lead(seconds) + printable(fmt::to_string(fmt::join(clauses, "; "))) +
                             note_suffix(verdict.incident.note);
  if (!blames_silence) {
    verdict.place = fmt::format("{} {}", fmt::join(verdict.incident.ranks, ","),
                                at.timer.empty() ? at.frames.own : at.timer);
  }
  return verdict;
}

std::string describe_alone(int rank, const Position& position, const Hosts& hosts) {
  return lead(position.limit_seconds) +
         printable(clause(std::array{rank}, false, in_full(position), hosts)) +
         note_suffix(position.note);
}

}  // namespace rankmeter::detail
