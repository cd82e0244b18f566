#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "meters/device.hpp"
#include "meters/sighting_list.hpp"

namespace rankmeter::detail {

/// Finds each histogram's first NaN or Inf in a window. Thread-safe. The sightings that it is given
/// lack only their counts.
class HistogramWatch {
 public:
  void look(Sighting sighting, const Summary& values);
  /// Returns the same result, which is looked at by whoever first finds that it has arrived:
  /// `take`, or the window that awaits it. It must not be taken after this object is gone.
  std::unique_ptr<Pending<Bins>> follow(Sighting sighting, std::unique_ptr<Pending<Bins>> result);
  void end_window();

  /// Asks the device about the results that are on their way, and waits for none.
  std::vector<Sighting> take();

 private:
  /// Those that were sighted in one window. `mutex_` guards each such set.
  using Names = std::shared_ptr<std::set<std::string>>;
  struct Followed;
  class Result;

  Names present_names();
  void look(Sighting sighting, const Summary& values, const Names& sighted);
  void look(Followed& followed, const Summary& values);

  SightingList sightings_;
  Mutex mutex_;
  Names sighted_ RANKMETER_GUARDED_BY(mutex_);  // Null until it is needed.
  /// Weak, so that a result's memory is free again as soon as its window is done with it.
  std::vector<std::weak_ptr<Followed>> followed_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
