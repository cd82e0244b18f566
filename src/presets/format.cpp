#include "presets/format.hpp"

#include <cassert>
#include <cmath>

#include "presets/presets.hpp"

namespace rankmeter::detail::presets {

void Page::plot(std::string tag, std::int64_t step, double value) {
  if (std::isfinite(value)) scalars.push_back({std::move(tag), step, time, value});
}

std::unique_ptr<Format> make_format(const Options& options) {
  assert(options.preset);
  return definition_of(*options.preset).make_format(options);
}

}  // namespace rankmeter::detail::presets
