#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/locks.hpp"

namespace rankmeter::detail {

/// One rank's warnings, and the counts behind `Health`. Thread-safe.
class Diagnostics {
 public:
  using Printer = std::function<void(std::string_view)>;

  explicit Diagnostics(Printer print) : print_(std::move(print)) {}

  void warn(std::string_view message) const { print_(message); }
  /// Warns, unless it has under this key before.
  void warn_once(std::string_view key, std::string_view message);
  /// The trouble is over: if it comes back, it is warned of again.
  void forget(std::string_view key);

  std::atomic<std::int64_t> partial_reports = 0;
  std::atomic<std::int64_t> dropped = 0;
  std::atomic<std::int64_t> sink_errors = 0;
  std::atomic<std::int64_t> device_errors = 0;
  std::atomic<std::int64_t> conflicts = 0;
  std::atomic<std::int64_t> overflows = 0;

 private:
  const Printer print_;
  Mutex mutex_;
  std::set<std::string, std::less<>> warned_ RANKMETER_GUARDED_BY(mutex_);
};

/// Calls code that is not ours, such as a user's sink. Returns the text of what it threw, if it
/// did.
std::optional<std::string> failure_of(const std::function<void()>& call);

}  // namespace rankmeter::detail
