#include "meters/meter_table.hpp"

#include <fmt/format.h>

#include <cassert>
#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "meters/kinds.hpp"

namespace rankmeter::detail {
namespace {

MeterOptions checked(std::string_view name, MeterOptions options) {
  if (!is_known(options.kind)) {
    throw std::invalid_argument(fmt::format("meter {} has an unknown kind", printable(name)));
  }
  if (options.spike && !(*options.spike > 1 && std::isfinite(*options.spike))) {
    throw std::invalid_argument(fmt::format(
        "meter {} was given spike={}: it must be a number of deviations above 1, such as 6",
        printable(name), *options.spike));
  }
  options.each_step |= options.spike.has_value();
  return options;
}

void require_options(const MeterState& meter, const MeterOptions& options) {
  if (options == meter.options) return;
  throw std::invalid_argument(fmt::format(
      "meter {} exists with {}, and cannot have {}: give the options before its first use, or use "
      "another name",
      printable(meter.name), describe(meter.options), describe(options)));
}

}  // namespace

std::string describe(const MeterOptions& options) {
  std::string text =
      fmt::format("kind={}, reduce={}", traits_of(options.kind).name, options.reduce);
  if (options.each_step) text += ", each_step=true";
  if (options.spike) text += fmt::format(", spike={}", *options.spike);
  return text;
}

NameKey key_of(const MeterState& meter) {
  return {.name = meter.name,
          .reduce = meter.options.reduce,
          .kind = meter.options.kind,
          .each_step = meter.options.each_step,
          .spike = meter.options.spike.value_or(0)};
}

MeterOptions options_of(const NameKey& key) {
  return {key.kind, key.reduce, key.each_step,
          key.spike > 0 ? std::optional(key.spike) : std::nullopt};
}

TrackGroup group_of(std::string_view name) {
  const std::size_t slash = name.find_last_not_of("0123456789");
  return slash < name.size() - 1 && name[slash] == '/' ? of_elements : of_others;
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
  if (options) options = checked(name, *options);
  while (true) {
    const Slot slot = size();  // Before the search, so that `add` notices any meter made after it.
    if (MeterState* found = find(name)) {
      if (options) require_options(*found, *options);
      return *found;
    }
    check_new(name, 1, std::nullopt);
    device_.reserve(slot + 1, track_count() + (options && options->each_step ? 1 : 0));
    if (MeterState* made = add(slot, name, options.value_or(MeterOptions{}))) return *made;
  }
}

MeterState* MeterTable::add(Slot slot, std::string_view name, MeterOptions options) {
  const Lock lock(mutex_);
  if (size() != slot) return nullptr;
  assert(!by_name_.contains(name));
  const auto place = static_cast<std::size_t>(slot);
  std::unique_ptr<Chunk>& chunk = chunks_.at(place / chunk_size);
  if (!chunk) chunk = std::make_unique<Chunk>();
  MeterState& meter = (*chunk)[place % chunk_size];
  meter.name = name;
  meter.options = options;
  meter.slot = slot;
  meter.written = &written_;
  meter.muted = !options.reduce && !is_primary_;
  meter.keeps = traits_of(options.kind).keeps;
  meter.plain = meter.keeps.squares == Squares::none && !meter.keeps.latest && !meter.keeps.ticks &&
                !options.each_step;
  if (options.each_step) {
    by_track_.push_back(&meter);
    meter.group = group_of(name);
    ++group_sizes_[meter.group];
    meter.track = track_count_++;
    if (options.kind == Kind::rate) any_rate_has_track_ = true;
  }
  if (options.spike) any_has_spike_ = true;
  by_name_.emplace(meter.name, &meter);
  ++size_;
  return &meter;
}

std::shared_ptr<const Elements> MeterTable::elements(std::string_view name, std::size_t count,
                                                     std::optional<Stream> stream) {
  const MeterState* vector = find(name);
  std::shared_ptr<const Elements> known = vector != nullptr ? elements(*vector) : nullptr;
  if (known && known->meters.size() >= count) return known;

  check_name(name);
  if (count > max_meters) {
    throw std::invalid_argument(fmt::format(
        "write_each was given {} values for {}, but a logger holds at most {} meters: use write or "
        "histogram",
        count, printable(name), max_meters));
  }
  Elements grown = known ? *known : Elements{};
  const MeterOptions options = vector != nullptr ? vector->options : MeterOptions{};
  std::vector<std::string> names;
  std::size_t missing = vector == nullptr ? 1 : 0;
  for (std::size_t i = grown.meters.size(); i < count; ++i) {
    const MeterState* found = find(names.emplace_back(fmt::format("{}/{}", name, i)));
    if (found != nullptr) require_options(*found, options);
    missing += found == nullptr ? 1 : 0;
  }
  if (missing > 0) check_new(names.back(), missing, stream);

  const Slot slot = get(name, options).slot;
  for (const std::string& element : names) {
    MeterState& meter = get(element, options);
    if (grown.meters.empty() || meter.slot != grown.meters.back()->slot + 1) {
      grown.run_ends.push_back(0);
    }
    grown.meters.push_back(&meter);
    grown.run_ends.back() = grown.meters.size();
  }
  any_vector_ = true;
  const Lock lock(mutex_);
  std::shared_ptr<const Elements>& kept = elements_[slot];
  if (!kept || kept->meters.size() < count) {
    kept = std::make_shared<const Elements>(std::move(grown));
  }
  return kept;
}

std::shared_ptr<const Elements> MeterTable::elements(const MeterState& vector) {
  const Lock lock(mutex_);
  const auto found = elements_.find(vector.slot);
  return found == elements_.end() ? nullptr : found->second;
}

MeterState& MeterTable::on_track(Track track) {
  assert(track >= 0 && track < track_count());
  const Lock lock(mutex_);
  return *by_track_[static_cast<std::size_t>(track)];
}

std::vector<SlotRow> MeterTable::take_rows(Slot first, Slot end) {
  assert(0 <= first && first <= end && end <= size());
  sightings_.end_window();
  const std::vector<Slot> slots = written_.take(first, end);
  // Each lock would wait for the stores before it, if they went to memory outside the cache.
  std::vector<SlotRow> rows(slots.size());
  auto next = rows.begin();
  for (const Slot slot : slots) {
    MeterState& meter = at(slot);
    const Lock lock(meter.lock);
    if (written(meter.row) || meter.row.timed > 0) {
      *next++ = {slot, std::exchange(meter.row, Row{})};
    }
    if (meter.keeps.ticks) meter.row.ticks = {};  // Those of writes that went to the device.
  }
  rows.erase(next, rows.end());
  return rows;
}

}  // namespace rankmeter::detail
