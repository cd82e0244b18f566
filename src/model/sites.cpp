#include "model/sites.hpp"

#include <algorithm>
#include <array>

#include "model/names.hpp"

namespace rankmeter::detail {

void Sites::set(const std::string& meter, Site site) {
  const Lock lock(mutex_);
  sites_.insert_or_assign(meter, std::move(site));
}

std::optional<Site> Sites::find(std::string_view meter) const {
  const Lock lock(mutex_);
  const auto found = sites_.find(meter);
  return found != sites_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Site> Sites::next_output(const Site& output, int direction) const {
  const auto distance = [&](const Site& site) { return (site.place - output.place) * direction; };
  const Lock lock(mutex_);
  const Site* nearest = nullptr;
  for (const auto& [meter, site] : sites_) {
    if (site.side != Side::output || site.stage != output.stage) continue;
    if (distance(site) > 0 && (nearest == nullptr || distance(site) < distance(*nearest))) {
      nearest = &site;
    }
  }
  return nearest != nullptr ? std::optional(*nearest) : std::nullopt;
}

void Sites::set_kin(const std::string& module, Kin kin) {
  const Lock lock(mutex_);
  kin_.insert_or_assign(module, std::move(kin));
}

Kin Sites::kin_of(std::string_view module) const {
  const Lock lock(mutex_);
  const auto found = kin_.find(module);
  return found != kin_.end() ? found->second : Kin{};
}

void Sites::end_update(double tick, double order) {
  const Lock lock(mutex_);
  if (updates_.size() == remembered_updates) updates_.pop_front();
  updates_.emplace_back(tick, order);
}

int Sites::updates_before(double tick, double order) const {
  const Lock lock(mutex_);
  return static_cast<int>(std::ranges::count_if(
      updates_, [&](const auto& end) { return end.first == tick && end.second < order; }));
}

std::string name_of(Clue clue, std::string_view module) {
  constexpr std::array titles{"input", "masked_input", "masked_output"};
  return titled(titles.at(static_cast<std::size_t>(clue)), module);
}

}  // namespace rankmeter::detail
