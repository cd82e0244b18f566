#include "model/sites.hpp"

#include "model/names.hpp"

namespace rankmeter::detail {

std::optional<Site> Sites::next_output(const Site& output, int direction) const {
  const auto distance = [&](const Site& site) { return (site.place - output.place) * direction; };
  const Lock lock(mutex_);
  const Site* nearest = nullptr;
  for (const auto& [meter, site] : sites_) {
    if (site.side != Side::output || site.stage != output.stage || site.place == 0) continue;
    if (distance(site) > 0 && (nearest == nullptr || distance(site) < distance(*nearest))) {
      nearest = &site;
    }
  }
  return nearest != nullptr ? std::optional(*nearest) : std::nullopt;
}

std::string input_meter(std::string_view module) {
  return private_name(Use::evidence, titled("input", module));
}

std::string masked_meter(std::string_view module) {
  return private_name(Use::evidence, titled("masked", module));
}

}  // namespace rankmeter::detail
