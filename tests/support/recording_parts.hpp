#pragma once

#include <string>
#include <utility>
#include <vector>

#include "meters/histograms.hpp"
#include "meters/recorder.hpp"

namespace rankmeter::testing {

/// The parts of a logger that record writes, without a thread that would take their sightings.
struct RecordingParts {
  explicit RecordingParts(detail::DeviceBackend given) : backend(std::move(given)) {}

  void write(const std::vector<NamedValue>& values, const Value& weight = 1) {
    recorder.write(values, weight);
  }

  const detail::DeviceBackend backend;
  detail::Diagnostics diagnostics{[](std::string_view) {}};
  detail::DeviceLink device{backend, true, diagnostics};
  detail::MeterTable meters{true, device};
  detail::Recorder recorder{meters, device};
  detail::HistogramQueue histograms{true, device, recorder, diagnostics};
};

inline std::vector<std::string> names_of(const std::vector<detail::Sighting>& sightings) {
  std::vector<std::string> names;
  names.reserve(sightings.size());
  for (const detail::Sighting& sighting : sightings) names.push_back(sighting.name);
  return names;
}

}  // namespace rankmeter::testing
