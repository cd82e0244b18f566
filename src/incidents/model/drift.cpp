#include "incidents/model/drift.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "comm/packing.hpp"
#include "incidents/wording.hpp"
#include "model/names.hpp"

namespace rankmeter::detail {
namespace {

struct Vote {
  std::vector<int> odd;  ///< Ascending.
  int most = 0;          ///< The lowest of the ranks that agree.
  std::size_t agreeing = 0;
  bool tied = false;
};

/// `checksums` are by rank, and empty where a rank has no copy. A tie goes to the lowest rank.
Vote count_votes(const std::vector<std::string>& checksums) {
  std::map<std::string, std::size_t> votes;
  for (const std::string& checksum : checksums) ++votes[checksum];
  votes.erase("");
  Vote vote;
  for (std::size_t rank = 0; rank < checksums.size(); ++rank) {
    if (checksums[rank].empty() || votes[checksums[rank]] <= vote.agreeing) continue;
    vote.most = static_cast<int>(rank);
    vote.agreeing = votes[checksums[rank]];
  }
  for (std::size_t rank = 0; rank < checksums.size(); ++rank) {
    const std::string& checksum = checksums[rank];
    if (checksum.empty() || checksum == checksums[static_cast<std::size_t>(vote.most)]) continue;
    vote.odd.push_back(static_cast<int>(rank));
    vote.tied = vote.tied || votes[checksum] == vote.agreeing;
  }
  return vote;
}

}  // namespace

void DriftWatch::examine(ReducedWindow& reduced, Peers& peers, const Job& job) {
  // In a partial report, ranks may have read their weights at different steps.
  if (reduced.report.partial) return;
  std::vector<const std::string*> begun;
  for (const auto& [meter, checksum] : reduced.checksums) {
    if (checksum.equal) {
      drifting_.erase(meter);
    } else if (drifting_.insert(meter).second) {
      begun.push_back(&meter);
    }
  }
  if (begun.empty()) return;

  const std::optional<double> own = reduced.checksums.at(*begun.front()).own;
  const Vote vote = count_votes(peers.gather(own ? to_bytes(*own) : ""));
  if (vote.odd.empty()) return;
  const std::int64_t step = reduced.report.step;
  Incident incident = blame("drift", step, vote.odd, job.hosts);
  incident.time = reduced.report.time;
  incident.name = shown_name(*begun.front());
  incident.note = peers.first(job.rank == vote.odd.front() ? job.trail.note_in(step) : "");
  incident.message = fmt::format(
      "replicas have drifted apart by step {}: {} on {} differs from {}", step,
      printable(incident.name), name_ranks(vote.odd, job.hosts),
      vote.tied ? fmt::format("rank {}'s, and no majority says which is right", vote.most)
                : fmt::format("that of {} other ranks", vote.agreeing));
  if (const std::size_t more = begun.size() - 1; more > 0) {
    incident.message +=
        fmt::format("; {} more parameter{}", more, more == 1 ? " differs" : "s differ");
  }
  incident.message += note_suffix(incident.note);
  reduced.incidents.push_back(std::move(incident));
}

}  // namespace rankmeter::detail
