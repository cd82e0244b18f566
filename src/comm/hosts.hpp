#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/locks.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "comm/packing.hpp"
#include "comm/peers.hpp"

namespace rankmeter::detail {

/// Where each rank is: on which host, and at which place in the whole job. Thread-safe.
class Hosts {
 public:
  Hosts(int own_rank, int global_rank) : own_rank_(own_rank), own_{host_name(), global_rank} {}

  /// Collective.
  void gather(Peers& peers) {
    std::vector<Place> places;
    for (const std::string& bytes : peers.gather(to_bytes(own_))) {
      places.push_back(from_bytes<Place>(bytes));
    }
    const Lock lock(mutex_);
    places_ = std::move(places);
  }
  [[nodiscard]] bool gathered() const {
    const Lock lock(mutex_);
    return !places_.empty();
  }

  [[nodiscard]] std::string of(int rank) const { return place_of(rank).host; }
  /// "node12", or "node12, global rank 7".
  [[nodiscard]] std::string describe(int rank) const {
    const Place place = place_of(rank);
    return place.host + global_rank_suffix(rank, place.global_rank);
  }
  /// Sets the `host` and `global_rank` of an `Alert` or a `SlowRank`, by its `rank`.
  template <typename Finding>
  void locate(Finding& finding) const {
    Place place = place_of(finding.rank);
    finding.host = std::move(place.host);
    finding.global_rank = place.global_rank;
  }

 private:
  struct Place {
    std::string host = "unknown";
    int global_rank = -1;

    static auto members(auto& self) { return std::tie(self.host, self.global_rank); }
  };

  [[nodiscard]] Place place_of(int rank) const {
    if (rank == own_rank_) return own_;
    const Lock lock(mutex_);
    const auto index = static_cast<std::size_t>(rank);
    return index < places_.size() ? places_[index] : Place{};
  }

  const int own_rank_;
  const Place own_;
  mutable Mutex mutex_;
  std::vector<Place> places_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
