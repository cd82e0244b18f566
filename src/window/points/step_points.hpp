// The points of meters that have `each_step`, from each rank's tracks to the job's curves.
#pragma once

#include <array>
#include <span>

#include "window/points/point_group.hpp"

namespace rankmeter::detail {

/// How many different steps those ticks were.
std::size_t count_steps(const TrackedWindow& tracked);

/// What one rank wrote to its tracks in a window, by step. For the background thread.
class OwnPoints {
 public:
  OwnPoints() = default;
  /// All its rows have arrived from the device.
  OwnPoints(const TrackedWindow& tracked, MeterTable& meters, const wire::Sender& sender);

  /// Collective: adds the job's points. `steps` is the highest `count_steps` of any rank. It takes
  /// one all-reduce, and a few more if the ranks have named different steps.
  ///
  /// The all-reduce runs on the host, with 96 bytes for each point. Ranks may skip steps in up to
  /// eight different ways.
  void reduce(std::span<const WrittenCurve> curves, std::size_t steps, Peers& peers,
              ReducedWindow& reduced) const;

  /// Without the other ranks: adds a key with `point` for each of that meter's steps.
  void pack(const NameKey& key, Slot slot, PackedValues& into) const {
    groups_[group_of(key.name)].pack(key, slot, into);
  }
  /// The inverse for one of them, which may hold other ranks' values too. Steps come in order.
  void add(const NameKey& key, wire::PackedRow row, ReducedWindow& reduced) const {
    groups_[group_of(key.name)].add(key, row, reduced);
  }

 private:
  std::array<PointGroup, track_groups> groups_;
};

}  // namespace rankmeter::detail
