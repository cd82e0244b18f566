#include "meters/meter_table.hpp"

#include <fmt/format.h>

#include <cassert>
#include <utility>

#include "base/text.hpp"
#include "meters/kinds.hpp"

namespace rankmeter::detail {

std::string describe(MeterOptions options) {
  return fmt::format("kind={}, reduce={}", traits_of(options.kind).name, options.reduce);
}

MeterState* MeterTable::find(std::string_view name) {
  const Lock lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

void MeterTable::check_new(std::string_view name, std::size_t more, std::optional<Stream> stream) {
  check_name(name);
  if (static_cast<std::size_t>(size()) + more > max_meters) {
    throw std::invalid_argument(
        fmt::format("cannot make meter {}: a logger holds at most {} meters. Does the name contain "
                    "something that changes, such as the step?",
                    printable(name), max_meters));
  }
  if (device_.get() != nullptr) device_.refuse_capture("make meter " + printable(name), stream);
}

MeterState& MeterTable::get(std::string_view name, std::optional<MeterOptions> options) {
  if (options && !is_known(options->kind)) {
    throw std::invalid_argument(fmt::format("meter {} has an unknown kind", printable(name)));
  }
  while (true) {
    const Slot slot = size();  // Before the search, so that `add` notices any meter made after it.
    if (MeterState* found = find(name)) {
      if (!options || *options == found->options) return *found;
      throw std::invalid_argument(fmt::format(
          "meter {} exists with {}, and cannot have {}: give the options before its first use, or "
          "use another name",
          printable(name), describe(found->options), describe(*options)));
    }
    check_new(name, 1, std::nullopt);
    device_.reserve(slot + 1);
    if (MeterState* made = add(slot, name, options.value_or(MeterOptions{}))) return *made;
  }
}

MeterState* MeterTable::add(Slot slot, std::string_view name, MeterOptions options) {
  const Lock lock(mutex_);
  if (size() != slot) return nullptr;
  assert(!by_name_.contains(name));
  MeterState& meter = meters_.emplace_back();
  meter.name = name;
  meter.options = options;
  meter.slot = slot;
  meter.muted = !options.reduce && !is_primary_;
  by_name_.emplace(meter.name, &meter);
  ++size_;
  return &meter;
}

MeterState& MeterTable::at(Slot slot) {
  assert(slot >= 0 && slot < size());
  const Lock lock(mutex_);
  return meters_[static_cast<std::size_t>(slot)];
}

std::vector<SlotRow> MeterTable::take_rows(Slot first, Slot end) {
  assert(0 <= first && first <= end && end <= size());
  sightings_.end_window();
  std::vector<SlotRow> rows;
  rows.reserve(static_cast<std::size_t>(end - first));
  const Lock lock(mutex_);
  for (auto next = meters_.begin() + first, stop = meters_.begin() + end; next != stop; ++next) {
    MeterState& meter = *next;
    const Lock row_lock(meter.lock);
    if (written(meter.row)) rows.push_back({meter.slot, std::exchange(meter.row, Row{})});
  }
  return rows;
}

}  // namespace rankmeter::detail
