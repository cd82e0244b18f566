#include "meters/sighting_list.hpp"

#include <map>
#include <utility>

namespace rankmeter::detail {

void SightingList::add(Sighting sighting) {
  const Lock lock(mutex_);
  if (in_window_ == max_sightings || waiting_.size() == max_sightings) return;
  ++in_window_;
  waiting_.push_back(std::move(sighting));
  any_ = true;
}

void SightingList::end_window() {
  const Lock lock(mutex_);
  in_window_ = 0;
}

std::vector<Sighting> SightingList::take() {
  std::vector<Sighting> taken;
  {
    const Lock lock(mutex_);
    taken.swap(waiting_);
    any_ = false;
  }
  sort_by_stamp(taken);
  return taken;
}

void sort_by_stamp(std::vector<Sighting>& sightings) {
  std::multimap<Stamp, Sighting, decltype(&precedes)> sorted(precedes);
  for (Sighting& sighting : std::exchange(sightings, {})) {
    const Stamp stamp = sighting.stamp;
    sorted.emplace(stamp, std::move(sighting));
  }
  sightings.reserve(sorted.size());
  for (auto& [stamp, sighting] : sorted) sightings.push_back(std::move(sighting));
}

}  // namespace rankmeter::detail
