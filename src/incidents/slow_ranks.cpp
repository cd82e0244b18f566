#include "incidents/slow_ranks.hpp"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "incidents/pace_comparison.hpp"

namespace rankmeter::detail {
namespace {

/// What a slow rank says of itself.
struct Admission {
  std::uint64_t timer = 0;  // Its place among those compared.
  std::int64_t step = 0;
  double seconds = 0;
  double ratio = 0;
};

/// Runs the comparisons side by side, so that one all-reduce serves a round of all.
void carry(std::vector<PaceComparison>& comparisons, Peers& peers) {
  while (true) {
    Reduction round;
    std::vector<std::pair<PaceComparison*, std::size_t>> sizes;
    for (PaceComparison& comparison : comparisons) {
      if (comparison.done()) continue;
      const std::vector<double> terms = comparison.terms();
      round.sums.insert(round.sums.end(), terms.begin(), terms.end());
      sizes.emplace_back(&comparison, terms.size());
    }
    if (sizes.empty()) return;
    round = peers.all_reduce(std::move(round));
    std::span<const double> sums = round.sums;
    for (const auto& [comparison, size] : sizes) {
      comparison->take(sums.first(size));
      sums = sums.subspan(size);
    }
  }
}

std::string encode_verdicts(const std::vector<PaceComparison>& comparisons) {
  std::string bytes;
  for (std::size_t timer = 0; timer < comparisons.size(); ++timer) {
    if (const auto& slow = comparisons[timer].verdict()) {
      const Admission admission{timer, slow->step, slow->seconds, slow->ratio};
      bytes.append(reinterpret_cast<const char*>(&admission), sizeof admission);
    }
  }
  return bytes;
}

std::vector<SlowRank> decode_verdicts(const std::vector<std::string>& by_rank,
                                      const std::vector<std::string>& meters) {
  std::vector<SlowRank> found;
  for (std::size_t rank = 0; rank < by_rank.size(); ++rank) {
    const std::string& bytes = by_rank[rank];
    for (std::size_t at = 0; at + sizeof(Admission) <= bytes.size(); at += sizeof(Admission)) {
      Admission admission;
      std::memcpy(&admission, &bytes[at], sizeof admission);
      if (admission.timer >= meters.size()) throw TransportError("a peer sent a malformed message");
      found.push_back({.meter = meters[admission.timer],
                       .step = admission.step,
                       .rank = static_cast<int>(rank),
                       .seconds = admission.seconds,
                       .ratio = admission.ratio});
    }
  }
  return found;
}

}  // namespace

std::vector<SlowRank> SlowRankWatch::examine(const std::vector<TimerFigures>& timers,
                                             std::int64_t step, bool compare, Peers& peers) {
  // A rank that has this turned off keeps no windows, but answers the others' collectives.
  for (const auto& [meter, own_seconds, total_seconds, ranks] : timers) {
    recent_.insert(meter);
    Pace& pace = watched_.try_emplace(meter, rule_).first->second.pace;
    if (rule_.level < infinity) pace.add(step, own_seconds, total_seconds, ranks);
  }
  std::vector<SlowRank> found;
  if (compare) found = compare_ranks(peers);
  // A timer that this window lacks, such as a validation's, asks again when it is back.
  suspects_ = std::ranges::any_of(
      timers, [&](const TimerFigures& timer) { return watched_.at(timer.meter).pace.suspects(); });
  return found;
}

std::vector<SlowRank> SlowRankWatch::compare_ranks(Peers& peers) {
  // Also timers that this window lacks: a wish is granted only after the window that raised it.
  const std::vector<std::string> meters(recent_.begin(), recent_.end());
  std::vector<PaceComparison> comparisons;
  comparisons.reserve(meters.size());
  for (const std::string& meter : meters) comparisons.emplace_back(watched_.at(meter).pace);
  carry(comparisons, peers);

  // Only a gather's bytes grow with the job, so there is none unless some rank is slow.
  const std::string own = encode_verdicts(comparisons);
  if (peers.all_reduce({.sums = {own.empty() ? 0.0 : 1.0}}).sums[0] == 0) return {};
  std::vector<SlowRank> found;
  for (SlowRank& slow : decode_verdicts(peers.gather(own), meters)) {
    Watched& timer = watched_.at(slow.meter);
    if (slow.rank == peers.rank()) timer.pace.retire();
    // A rank for which the gather failed says the same again.
    if (timer.named.insert(slow.rank).second) found.push_back(std::move(slow));
  }
  return found;
}

void SlowRankWatch::forget() {
  for (auto& [meter, timer] : watched_) timer.pace.forget();
  recent_.clear();  // The ranks may differ in the last window that they saw.
  suspects_ = false;
}

}  // namespace rankmeter::detail
