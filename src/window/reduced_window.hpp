// From reduced state to what users see.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kernels/common/bins.hpp"
#include "kernels/common/row.hpp"
#include "meters/name_key.hpp"
#include "rankmeter/sink.hpp"
#include "window/recycled_readings.hpp"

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

/// One step of a meter that has `each_step`, over all ranks.
struct StepPoint {
  std::int64_t step = 0;
  double time = 0;
  Reading reading{};        // It has a finite element.
  bool merged = false;      // It stands for all the window's steps past the limit.
  bool spans_step = false;  // See `spans_last_step`.
};

/// Such meters' points by name, and then by ascending step. Each meter of a report that has
/// `each_step` is here, even if it has no point. So is a device timer whose time is in a later one.
using StepPoints = std::map<std::string, std::vector<StepPoint>, std::less<>>;

/// What the search for spikes needs beside a meter's points.
struct WatchedCurve {
  struct Weights {
    double own = 0;
    double usual = 0;  // The mean of the ranks that wrote.
  };
  double height = 0;               // `MeterOptions::spike`
  std::vector<Weights> weights{};  // For each point.
  bool by_rank = true;             // One rank's own value means something.
};

/// A parameter's checksums on the ranks that hold copies of it.
struct Checksums {
  bool equal = true;
  std::optional<double> own{};
};

/// All that comes of one window.
struct ReducedWindow {
  Report report{};
  StepPoints points{};
  std::set<std::string, std::less<>> spanning_last_step{};  // See `spans_last_step`.
  std::vector<std::string> imprecise{};                     // See `is_imprecise`.
  std::vector<Histogram> histograms{};
  std::vector<std::string> overflowed{};  // Names whose finite values gave no finite result.
  std::set<std::string> mixed_edges{};    // Histograms of which some were left out for their edges.
  bool all_closed = false;                // No rank still trains.
  bool has_vectors = false;               // This rank has called `write_each`.
  bool has_layers = false;                // The report has figures of a watched model.
  std::vector<std::string> taken_names{};  // Those figures that a user's meter has displaced.
  bool alone = false;                      // The other ranks were given up, and have not seen it.
  double fullest_gpu = -1;  // The highest `Window::fullest_gpu`, if the ranks have met.

  // What src/incidents looks at.
  std::map<std::string, NonFinite> nonfinite{};
  std::map<std::string, NonFinite> nonfinite_in_models{};  // These two are by private name.
  std::map<std::string, Checksums> checksums{};
  std::vector<TimerFigures> timings{};
  bool compare_timers = false;
  std::map<std::string, WatchedCurve> watched{};  // The meters that have `spike`, and a point.
  std::map<std::int64_t, std::string> notes{};    // This rank's, at the steps of those points.
  // What it finds, beside the report's alerts.
  std::vector<SlowRank> slow_ranks{};
  std::vector<Incident> incidents{};
  std::vector<Alert> untold_alerts{};  // Those of the report that no letter has brought before.
};

/// Adds a meter, if some rank wrote to it. `readings` will be those of the report.
void add_reading(ReducedWindow& reduced, ReadingsWriter& readings, const std::string& name,
                 Kind kind, wire::PackedRow row);
/// Adds a meter that a timer wrote to. `own` is this rank's part of it.
void add_timing(ReducedWindow& reduced, const NameKey& key, wire::PackedRow row, const Row& own);
/// Adds the histograms that have a finite value. Of those with one name and step but different
/// edges, it takes the edges that come first in `own`, or else in `all`.
void add_histograms(ReducedWindow& reduced, const std::map<NameKey, Bins>& all,
                    const std::map<NameKey, Bins>& own);
/// Adds a name's NaNs and Infs, if it has any.
void add_nonfinite(ReducedWindow& reduced, const std::string& name, double nans, double infs,
                   std::optional<BadWrite> own_first);

}  // namespace rankmeter::detail
