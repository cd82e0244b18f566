#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "base/locks.hpp"
#include "meters/meter_table.hpp"
#include "meters/name_key.hpp"
#include "window/window.hpp"

namespace rankmeter::detail {

/// The rows of one all-reduce, as this rank fills them.
struct WireRows {
  std::vector<WireEntry> entries{};
  bool complete = true;  // Every meter of this rank's has a row.
};

/// The append-only list of meters on which the ranks have agreed, and this rank's meters in it.
class AgreedNames {
 public:
  /// Each agreed meter's row, by name.
  using Rows = std::map<NameKey, std::size_t>;

  /// For the thread that flushes: takes note of the meters that are new since its last call.
  void declare_new(MeterTable& meters);
  /// From any thread: the whole list, or its beginning.
  [[nodiscard]] WireRows all_rows() const;
  [[nodiscard]] WireRows first_rows(std::size_t count) const;

  // The rest is for the background thread.

  /// This rank's meters that are not in the list.
  [[nodiscard]] std::vector<NameKey> unagreed() const;
  /// Appends the key unless it is there. Returns false if its name is taken, with other options.
  bool append(const NameKey& key);
  /// Empties the list, since an agreement that failed may have reached some ranks only.
  void forget();
  /// This rank's meter in that row, or -1.
  [[nodiscard]] Slot slot_in(std::size_t row) const;
  /// No other thread changes them, so this one reads them without the lock.
  [[nodiscard]] const Rows& rows() const RANKMETER_LOCKING(no_thread_safety_analysis) {
    return rows_;
  }
  /// Whether that row's name belongs to an earlier one.
  [[nodiscard]] bool shadowed(std::size_t row) const { return shadowed_[row]; }

 private:
  [[nodiscard]] WireRows rows_up_to(std::size_t count) const RANKMETER_REQUIRES(mutex_);

  Slot declared_ = 0;           // The flushing thread's.
  std::vector<bool> shadowed_;  // The background thread's.

  mutable Mutex mutex_;
  Rows rows_ RANKMETER_GUARDED_BY(mutex_);
  std::vector<WireEntry> entries_ RANKMETER_GUARDED_BY(mutex_);
  /// One past the last row that this rank fills.
  std::size_t rows_needed_ RANKMETER_GUARDED_BY(mutex_) = 0;
  std::map<NameKey, Slot> unagreed_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
