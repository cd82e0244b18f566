#include "core/meter_table.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "core/text.hpp"

namespace rankmeter::detail {

std::string describe(MeterOptions options) {
  constexpr std::array kinds = {"mean", "sum", "min", "max", "last"};
  return fmt::format("kind={}, reduce={}", kinds.at(static_cast<std::size_t>(options.kind)),
                     options.reduce);
}

MeterState* MeterTable::find(std::string_view name) {
  const std::scoped_lock lock(mutex_);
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
  if (options && options->kind > Kind::last) {
    throw std::invalid_argument(fmt::format("meter {} has an unknown kind", printable(name)));
  }
  std::unique_lock making(making_, std::defer_lock);
  MeterState* found = find(name);
  if (found == nullptr) {
    making.lock();
    found = find(name);
  }
  if (found != nullptr) {
    if (options && *options != found->options) {
      throw std::invalid_argument(fmt::format(
          "meter {} exists with {}, and cannot have {}: give the options before its first use, or "
          "use another name",
          printable(name), describe(found->options), describe(*options)));
    }
    return *found;
  }
  check_new(name, 1, std::nullopt);
  device_.reserve(size() + 1);
  const std::scoped_lock lock(mutex_);
  MeterState& meter = meters_.emplace_back();
  meter.name = name;
  meter.options = options.value_or(MeterOptions{});
  meter.slot = size();
  meter.muted = !meter.options.reduce && !is_primary_;
  by_name_.emplace(meter.name, &meter);
  if (!meter.muted) names_.declare(meter);
  ++size_;
  return meter;
}

MeterState& MeterTable::at(Slot slot) {
  const std::scoped_lock lock(mutex_);
  return meters_[static_cast<std::size_t>(slot)];
}

std::vector<SlotRow> MeterTable::take_rows(Slot first, Slot end) {
  std::vector<SlotRow> rows;
  rows.reserve(static_cast<std::size_t>(end - first));
  const std::scoped_lock lock(mutex_);
  for (auto meter = meters_.begin() + first, stop = meters_.begin() + end; meter != stop; ++meter) {
    const std::scoped_lock row_lock(meter->lock);
    if (written(meter->row)) rows.push_back({meter->slot, std::exchange(meter->row, Row{})});
  }
  return rows;
}

}  // namespace rankmeter::detail
