#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/locks.hpp"
#include "base/process.hpp"
#include "comm/peers.hpp"

namespace rankmeter::detail {

/// The name of each rank's host. Thread-safe.
class Hosts {
 public:
  explicit Hosts(int own_rank) : own_rank_(own_rank) {}

  /// Collective.
  void gather(Peers& peers) {
    std::vector<std::string> names = peers.gather(own_);
    const Lock lock(mutex_);
    names_ = std::move(names);
  }
  [[nodiscard]] bool gathered() const {
    const Lock lock(mutex_);
    return !names_.empty();
  }
  [[nodiscard]] std::string of(int rank) const {
    if (rank == own_rank_) return own_;
    const Lock lock(mutex_);
    const auto index = static_cast<std::size_t>(rank);
    return index < names_.size() ? names_[index] : "unknown";
  }

 private:
  const int own_rank_;
  const std::string own_ = host_name();
  mutable Mutex mutex_;
  std::vector<std::string> names_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
