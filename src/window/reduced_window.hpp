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

/// A timer in one window, which more than one rank has timed.
struct TimerFigures {
  std::string meter{};
  std::optional<double> own_seconds{};  // This rank's mean, if it is one of them.
  double total_seconds = 0;             // The sum of their means.
  int ranks = 0;
};

/// A write that held a NaN or an Inf.
struct BadWrite {
  std::int64_t step = 0;
  Stamp stamp{};
};

/// A name's NaNs and Infs in one window. The counts are the whole job's.
struct NonFinite {
  double nans = 0;
  double infs = 0;
  std::optional<BadWrite> own_first{};  // This rank's first, if it has one.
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
  std::vector<TimerFigures> timings{};
  bool compare_timers = false;
  // What it finds, beside the report's alerts.
  std::vector<SlowRank> slow_ranks{};
  std::vector<Incident> incidents{};
  std::vector<Alert> untold_alerts{};  // Those of the report that no letter has brought before.
};

/// Adds a meter that some rank wrote.
void add_reading(ReducedWindow& reduced, const std::string& name, Kind kind, wire::PackedRow row);
/// Adds a meter that a timer wrote to. `own` is this rank's part of it.
void add_timing(ReducedWindow& reduced, const NameKey& key, wire::PackedRow row, const Row& own);
/// Adds a histogram, unless it has no finite value.
void add_histogram(ReducedWindow& reduced, const NameKey& key, const Bins& bins);
/// Adds a name's NaNs and Infs, if it has any.
void add_nonfinite(ReducedWindow& reduced, const std::string& name, double nans, double infs,
                   std::optional<BadWrite> own_first);

}  // namespace rankmeter::detail
