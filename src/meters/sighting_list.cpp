#include "meters/sighting_list.hpp"

#include <algorithm>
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
  std::ranges::stable_sort(sightings, precedes, &Sighting::stamp);
}

}  // namespace rankmeter::detail
