// Histograms, from the call to the flush.
#pragma once

#include <memory>
#include <vector>

#include "meters/device_link.hpp"
#include "meters/name_key.hpp"

namespace rankmeter::detail {

/// Each takes 12 kB while it waits.
inline constexpr std::size_t max_waiting_histograms = 16'384;

/// The result of one `histogram` call: one of the two pointers is set.
struct WaitingHistogram {
  NameKey key{};
  std::unique_ptr<Bins> on_host{};
  std::unique_ptr<Pending<Bins>> on_device{};
};

/// Bins values, and holds the results for the next flush. Thread-safe.
class HistogramQueue {
 public:
  HistogramQueue(bool is_primary, DeviceLink& device, Diagnostics& diagnostics)
      : is_primary_(is_primary), device_(device), diagnostics_(diagnostics) {}

  /// As `Logger::histogram`.
  void add(std::string_view name, const Value& values, std::int64_t step, bool reduce);
  /// Those that wait; with `reduced_too` false, only those that stay on this rank.
  std::vector<WaitingHistogram> take(bool reduced_too);

 private:
  /// The values have been checked, and are not empty.
  void queue(const NameKey& key, const View& values);

  const bool is_primary_;
  DeviceLink& device_;
  Diagnostics& diagnostics_;
  Mutex mutex_;
  std::vector<WaitingHistogram> waiting_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
