#include "window/agreed_names.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace rankmeter::detail {

AgreedNames::Names::iterator AgreedNames::find_or_add(NameKey key) {
  const auto [place, added] = names_.try_emplace(std::move(key));
  if (added) place->second.key = &place->first;
  return place;
}

void AgreedNames::declare_new(MeterTable& meters) {
  for (const Slot end = meters.size(); declared_ < end; ++declared_) {
    const MeterState& meter = meters.at(declared_);
    const Lock lock(mutex_);
    KnownName* name = meter.muted ? nullptr : &find_or_add(key_of(meter))->second;
    by_slot_.push_back(name);
    if (name == nullptr) continue;
    name->slot = meter.slot;
    if (!name->agreed) unagreed_.insert(unagreed_.end(), meter.slot);
  }
}

bool AgreedNames::any_unagreed() const {
  const Lock lock(mutex_);
  return !unagreed_.empty();
}

std::vector<NameKey> AgreedNames::unlisted(std::span<const SlotRow> written,
                                           const Roster& carried) const {
  std::vector<const KnownName*> names;
  {
    const Lock lock(mutex_);
    for (const Slot slot : unagreed_) names.push_back(by_slot_[static_cast<std::size_t>(slot)]);
    for (const SlotRow& own : written) {
      const KnownName* name = by_slot_[static_cast<std::size_t>(own.slot)];
      if (name != nullptr && name->agreed && !name->listed) names.push_back(name);
    }
  }
  std::ranges::sort(names, by_key);
  std::vector<NameKey> keys;
  keys.reserve(names.size());
  for (const KnownName* name : names) {
    if (!std::ranges::binary_search(carried, name, by_key)) keys.push_back(*name->key);
  }
  return keys;
}

// Keys of one name are neighbours.
bool AgreedNames::is_taken(Names::const_iterator place) const {
  const std::string& name = place->first.name;
  while (place != names_.begin() && std::prev(place)->first.name == name) --place;
  for (; place != names_.end() && place->first.name == name; ++place) {
    if (place->second.agreed) return true;
  }
  return false;
}

std::vector<NameKey> AgreedNames::list(std::span<const NameKey> keys) {
  std::vector<NameKey> conflicts;
  Roster added;
  for (const NameKey& key : keys) {
    const Lock lock(mutex_);
    const auto place = find_or_add(key);
    KnownName& name = place->second;
    if (!name.agreed) {
      name.shadowed = is_taken(place);
      name.agreed = true;
      unagreed_.erase(name.slot);
      if (name.shadowed) conflicts.push_back(key);
    }
    note_written(name);
    if (!std::exchange(name.listed, true)) added.push_back(&name);
  }
  if (added.empty()) return conflicts;
  std::ranges::sort(added, by_key);
  auto longer = std::make_shared<Roster>(roster_->size() + added.size());
  std::ranges::merge(*roster_, added, longer->begin(), by_key);
  roster_ = std::move(longer);
  return conflicts;
}

void AgreedNames::end_window() {
  const auto is_idle = [ended = window_++](const KnownName* name) {
    return ended - name->written_in >= idle_windows;
  };
  if (roster_->size() <= max_idle_names) return;
  const auto idle = static_cast<std::size_t>(std::ranges::count_if(*roster_, is_idle));
  if (idle <= std::max(max_idle_names, roster_->size() - idle)) return;
  auto shorter = std::make_shared<Roster>();
  for (KnownName* name : *roster_) {
    name->listed = !is_idle(name);
    if (name->listed) shorter->push_back(name);
  }
  roster_ = std::move(shorter);
}

void AgreedNames::forget() {
  const Lock lock(mutex_);
  for (auto& [key, name] : names_) {
    name.agreed = name.listed = false;
    if (name.slot != no_slot) unagreed_.insert(name.slot);
  }
  roster_ = std::make_shared<Roster>();
}

}  // namespace rankmeter::detail
