// A window that is not all-reduced: that of one process, or of a rank that has lost the others.
#pragma once

#include <span>
#include <vector>

#include "meters/meter_table.hpp"
#include "outages/deposits.hpp"
#include "window/local_values.hpp"
#include "window/reduced_window.hpp"

namespace rankmeter::detail {

/// Sorts a window's rows by their meters' names. It remembers the last order, since most windows
/// have the same meters.
class NameOrder {
 public:
  /// Indices of `rows`, valid until the next call.
  std::span<const std::size_t> of(const std::vector<SlotRow>& rows, MeterTable& meters);

 private:
  std::vector<Slot> slots_;
  std::vector<std::size_t> order_;
};

/// Adds this rank's values to `reduced`, merged with `others`. Of NaNs it notes only this rank's.
void add_own_values(ReducedWindow& reduced, ReadingsWriter& readings, const LocalValues& local,
                    MeterTable& meters, NameOrder& order, PackedValues others);

/// This rank's values, for the primary to merge.
PackedValues pack_own_values(const LocalValues& local, MeterTable& meters);

}  // namespace rankmeter::detail
