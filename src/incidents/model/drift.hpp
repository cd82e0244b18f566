#pragma once

#include <set>
#include <string>

#include "incidents/origins.hpp"

namespace rankmeter::detail {

/// Tells when the ranks' copies of a parameter have come to differ, and not again until they have
/// been equal. For the background thread.
///
/// The copies are compared by a 24-bit checksum, taken whenever the watch reads the weights.
class DriftWatch {
 public:
  /// Collective over `peers` if a parameter has begun to drift in this window.
  void examine(ReducedWindow& reduced, Peers& peers, const Job& job);
  void forget() { drifting_.clear(); }

 private:
  std::set<std::string> drifting_;  // The same on every rank.
};

}  // namespace rankmeter::detail
