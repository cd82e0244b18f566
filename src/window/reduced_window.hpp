// From reduced state to what users see.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/common/row.hpp"
#include "meters/name_key.hpp"
#include "rankmeter/sink.hpp"

namespace rankmeter::detail {

/// A timer in one window: its slowest rank against the others.
struct Timing {
  std::string meter{};
  int rank = 0;
  double seconds = 0;
  double others_seconds = 0;
};

/// A name's NaNs and Infs in one window. The counts are the whole job's.
struct NonFinite {
  double nans = 0;
  double infs = 0;
  double own_first_step = infinity;  // This rank's first bad step, if it has one.
};

/// All that comes of one window.
struct ReducedWindow {
  Report report{};
  std::vector<Histogram> histograms{};
  std::vector<std::string> overflowed{};  // Names whose finite values gave no finite result.
  bool all_closed = false;                // No rank still trains.
  bool alone = false;                     // The other ranks were given up, and have not seen it.

  // What src/incidents looks at.
  std::map<std::string, NonFinite> nonfinite{};
  std::vector<Timing> timings{};
  // What it finds, beside the report's alerts.
  std::vector<SlowRank> slow_ranks{};
};

/// The ranks of a job, as one of them sees it.
struct Job {
  int rank = 0;
  int size = 1;
  std::map<int, std::string> hosts{};  // Its own at least, and all once the ranks have met.
};

/// Adds a meter that some rank wrote.
void add_reading(ReducedWindow& reduced, const std::string& name, Kind kind, wire::PackedRow row);
/// Adds a histogram, unless it has no finite value.
void add_histogram(ReducedWindow& reduced, const NameKey& key, const Bins& bins);
/// Adds a name's NaNs and Infs, if it has any.
void add_nonfinite(ReducedWindow& reduced, const std::string& name, double nans, double infs,
                   std::optional<std::int64_t> own_first_step);

}  // namespace rankmeter::detail
