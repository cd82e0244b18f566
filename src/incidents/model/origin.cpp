#include "incidents/model/origin.hpp"

#include <algorithm>
#include <utility>

#include "comm/packing.hpp"
#include "incidents/model/culprit.hpp"
#include "model/names.hpp"

namespace rankmeter::detail {
namespace {

/// Narrows the ranks down, with one all-reduce for each question.
class Election {
 public:
  Election(Peers& peers, bool stands) : peers_(peers), stands_(stands) {}

  /// The lowest key among the ranks that still stand.
  double lowest(double key) {
    const Reduction result =
        peers_.all_reduce({.sums = {stands_ ? 1.0 : 0}, .maxima = {stands_ ? -key : -infinity}});
    standing_ = static_cast<int>(result.sums[0]);
    return -result.maxima[0];
  }
  void keep_lowest(double key) { keep(lowest(key) == key); }
  void keep(bool stays) { stands_ = stands_ && stays; }

  [[nodiscard]] bool stands() const { return stands_; }
  /// How many stood at the last question.
  [[nodiscard]] int standing() const { return standing_; }

 private:
  Peers& peers_;
  bool stands_;
  int standing_ = 0;
};

}  // namespace

std::optional<Alert> find_model_origin(const std::map<std::string, NonFinite>& meters,
                                       const Sites& sites, LastWords& last_words, Peers& peers,
                                       const Job& job) {
  const auto alarms = [](const auto& entry) {
    return is_alarm(use_of(entry.first).value_or(Use::evidence));
  };
  if (std::ranges::none_of(meters, alarms)) return std::nullopt;
  std::optional<Culprit> found = find_culprit(meters, sites);
  Election election(peers, found.has_value());
  Culprit own = std::move(found).value_or(Culprit{});
  Alert& alert = own.alert;

  election.keep_lowest(static_cast<double>(alert.step));
  alert.ranks_affected = election.standing();
  if (alert.ranks_affected == 0) return std::nullopt;  // The names were a user's own.
  election.keep_lowest(own.update);
  election.keep_lowest(pass_of(alert));
  Election witnesses = election;
  election.keep_lowest(precedence(alert));
  // Places compare only within a stage. A forward pass begins at the lowest ranks, and a backward
  // pass at the highest.
  const double order = alert.phase == "backward" ? -job.rank : job.rank;
  const bool leads = election.lowest(order) == order;
  const double stage = election.lowest(leads ? own.stage : infinity);
  election.keep(own.stage == stage);
  const double place = election.lowest(own.place);
  election.keep(own.place == place);
  election.keep_lowest(job.rank);

  // Gradients have been through the all-reduce. And if another rank held it by the same place, a
  // collective may have brought it from there.
  witnesses.keep(own.stage == stage && own.place <= place);
  witnesses.lowest(0);
  alert.rank_uncertain = (alert.phase == "gradient" && job.size > 1) ||
                         (witnesses.standing() > 1 && !was_given(alert));
  alert.rank = job.rank;
  job.hosts.locate(alert);
  alert.world_size = job.size;
  if (election.stands()) {
    alert.note = job.trail.of(own.stamp).note;
    // An overflow is soon followed by NaNs, and the window's counts would hide what came first.
    if (const auto first = last_words.find_sighting(own.alarm, own.stamp)) {
      alert.nan_count = static_cast<std::int64_t>(first->nans);
      alert.inf_count = static_cast<std::int64_t>(first->infs);
    }
  }
  return from_bytes<Alert>(peers.first(election.stands() ? to_bytes(alert) : ""));
}

}  // namespace rankmeter::detail
