#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "comm/peers.hpp"
#include "meters/tracks.hpp"
#include "outages/deposits.hpp"
#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// A meter with `each_step` that some rank wrote in the window.
struct WrittenCurve {
  const NameKey* key;
  Slot slot;  // `no_slot` where this rank has no such meter.
};

/// What one rank wrote to one `TrackGroup` in a window, by step. For the background thread.
class PointGroup {
 public:
  using Steps = std::vector<std::int64_t>;

  /// The rows of an all-reduce: one for each curve and place.
  struct Layout {
    std::vector<WrittenCurve> curves{};
    std::size_t place_count = 0;
    Steps places{};  // This rank's steps. It may have fewer than there are places.
  };

  PointGroup() = default;
  /// All its rows have arrived from the device.
  PointGroup(TrackGroup group, const TrackedWindow& tracked, MeterTable& meters,
             const wire::Sender& sender);

  /// `steps` is the most that any rank has.
  [[nodiscard]] Layout lay_out(std::vector<WrittenCurve> curves, std::size_t steps) const;
  [[nodiscard]] Reduction operands(const Layout& layout) const;
  /// Adds the job's points, from the all-reduce of those operands. If the ranks have named
  /// different steps, it takes a few more collectives.
  void add_all(Layout layout, Reduction result, Peers& peers, ReducedWindow& reduced) const;

  /// As in `OwnPoints`.
  void pack(const NameKey& key, Slot slot, PackedValues& into) const;
  void add(const NameKey& key, wire::PackedRow row, ReducedWindow& reduced) const;

 private:
  /// Collective: the places for ranks that have named different steps, up to `last`.
  [[nodiscard]] Steps agree_on(const Steps& own, std::int64_t last, Peers& peers) const;
  [[nodiscard]] wire::Sender sender_in(const EndedTick& step) const;

  wire::Sender sender_;
  std::map<std::int64_t, EndedTick> steps_;  // Each with the seconds of all its ticks.
  std::map<Slot, std::map<std::int64_t, Row>> rows_;
  /// Of the meters that have `spike`, by name and step.
  std::map<std::pair<std::string_view, std::int64_t>, double> weights_;
};

}  // namespace rankmeter::detail
