#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/locks.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter::detail {

using Readings = decltype(Report::meters);

/// Keeps the readings of reports that nobody holds any more, for later reports to overwrite. Most
/// windows have the same meters as the last, and to allocate each entry on one thread and free it
/// on another costs as much as all the rest of a report. Thread-safe.
class RecycledReadings : public std::enable_shared_from_this<RecycledReadings> {
 public:
  /// The report's readings come back here when its last holder lets go.
  std::shared_ptr<const Report> share(Report report);
  /// Those of some earlier report, or none.
  Readings take();

 private:
  void keep(Readings& readings) noexcept;

  Mutex mutex_;
  std::vector<Readings> kept_ RANKMETER_GUARDED_BY(mutex_);
  std::size_t entries_ RANKMETER_GUARDED_BY(mutex_) = 0;
};

/// Writes a window's readings over those of an earlier one.
class ReadingsWriter {
 public:
  explicit ReadingsWriter(Readings earlier) : readings_(std::move(earlier)) {}
  ReadingsWriter(const ReadingsWriter&) = delete;
  ReadingsWriter& operator=(const ReadingsWriter&) = delete;

  /// Names must not go back. A name that comes twice keeps its first reading.
  void add(const std::string& name, const Reading& reading);
  /// Only those that were added.
  Readings finish();

 private:
  Readings readings_;
  Readings::iterator next_ = readings_.begin();  // The first of the earlier window's.
};

}  // namespace rankmeter::detail
