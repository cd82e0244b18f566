#include "window/recycled_readings.hpp"

#include <cassert>
#include <iterator>

namespace rankmeter::detail {
namespace {

/// About 1 MB. One report is kept whatever its size.
constexpr std::size_t max_entries = 4096;
constexpr std::size_t max_reports = 32;

}  // namespace

std::shared_ptr<const Report> RecycledReadings::share(Report report) {
  return {new Report(std::move(report)), [home = weak_from_this()](Report* unheld) {
            const std::unique_ptr<Report> owned(unheld);
            if (const auto alive = home.lock()) alive->keep(owned->meters);
          }};
}

Readings RecycledReadings::take() {
  const Lock lock(mutex_);
  kept_.reserve(max_reports);  // So that `keep` cannot fail.
  if (kept_.empty()) return {};
  Readings readings = std::move(kept_.back());
  kept_.pop_back();
  entries_ -= readings.size();
  return readings;
}

// It runs under any lock, and also in a forked child, so it must not wait.
void RecycledReadings::keep(Readings& readings) noexcept {
  if (readings.empty() || !mutex_.try_lock()) return;
  const Lock lock(mutex_, std::adopt_lock);
  if (kept_.size() == kept_.capacity()) return;
  if (!kept_.empty() && entries_ + readings.size() > max_entries) return;
  entries_ += readings.size();
  kept_.push_back(std::move(readings));
}

void ReadingsWriter::add(const std::string& name, const Reading& reading) {
  assert(next_ == readings_.begin() || std::prev(next_)->first <= name);
  while (next_ != readings_.end()) {
    const int order = next_->first.compare(name);
    if (order > 0) break;
    if (order == 0) {
      next_++->second = reading;
      return;
    }
    next_ = readings_.erase(next_);
  }
  readings_.emplace_hint(next_, name, reading);
}

Readings ReadingsWriter::finish() {
  readings_.erase(next_, readings_.end());
  return std::move(readings_);
}

}  // namespace rankmeter::detail
