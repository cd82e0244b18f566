// Steps at which a meter lies far above its recent ones.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "comm/hosts.hpp"
#include "comm/peers.hpp"
#include "incidents/spike_history.hpp"
#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// Finds the spikes in each window. Every rank sees the same points, and so suspects the same ones.
/// For the background thread.
///
/// It tests each step's highest value of any rank, and also the value over all ranks. A spike of
/// the latter alone says "over all ranks", and names none.
class SpikeWatch {
 public:
  /// Adds an incident for each. If any is suspected, it is collective, to hear from the culprits.
  void examine(ReducedWindow& reduced, Peers& peers, int rank, const Hosts& hosts);
  /// The ranks may have seen different windows.
  void forget() { meters_.clear(); }

 private:
  struct Watched {
    SpikeHistory highest;  // Of the highest rank's value.
    SpikeHistory overall;  // Of the value over all ranks.
    std::int64_t last_step = -1;
  };
  struct Suspect {
    const std::string* name = nullptr;
    const StepPoint* point = nullptr;
    std::optional<Spike> highest{};
    std::optional<Spike> overall{};
    double own_weight = 0;
  };

  std::vector<Suspect> find_suspects(const ReducedWindow& reduced);

  std::map<std::string, Watched> meters_;
};

}  // namespace rankmeter::detail
