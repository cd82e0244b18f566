#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "base/locks.hpp"
#include "meters/meter_table.hpp"
#include "meters/name_key.hpp"

namespace rankmeter::detail {

/// A meter of some rank's. It lives as long as its `AgreedNames`.
struct KnownName {
  const NameKey* key = nullptr;
  std::atomic<Slot> slot = no_slot;  ///< This rank's meter, if it has one.
  bool agreed = false;               ///< Guarded by the lock of `AgreedNames`.

  // The rest is the background thread's.
  bool shadowed = false;  ///< Its name belongs to an earlier one, with other options.
  bool listed = false;    ///< It is on the latest roster.
  std::uint64_t written_in = 0;
};

/// The meters that have a row in an all-reduce, in the order of their keys.
using Roster = std::vector<KnownName*>;

inline bool by_key(const KnownName* one, const KnownName* other) {
  return one != other && *one->key < *other->key;
}

/// The meters on which the ranks have agreed, and the roster of those that are in use. Every rank
/// makes the same changes to the roster, since each follows from a collective's result.
///
/// Names that nobody writes any more leave the roster, so that a flush costs what its meters cost
/// and not what the run has ever named. One that is written again comes back as a new one would.
class AgreedNames {
 public:
  /// A name is idle when no rank has written it for so many windows.
  static constexpr std::uint64_t idle_windows = 8;
  /// Idle names leave when they are more than this, and more than the others. Fewer cost less to
  /// carry than to agree on again.
  static constexpr std::size_t max_idle_names = 256;

  /// For the thread that flushes: takes note of the meters that are new since its last call.
  void declare_new(MeterTable& meters);
  /// Any thread: whether this rank has a meter that the others have not been told of.
  [[nodiscard]] bool any_unagreed() const;

  // The rest is for the background thread.

  /// It never changes: a later one takes its place.
  [[nodiscard]] const std::shared_ptr<const Roster>& roster() const { return roster_; }
  /// This rank's meters that are new, or that have one of those rows but are neither on the latest
  /// roster nor on the one that has carried the window.
  [[nodiscard]] std::vector<NameKey> unlisted(std::span<const SlotRow> written,
                                              const Roster& carried) const;
  /// Puts agreed keys on the roster. Returns the new ones whose name is taken, with other options.
  std::vector<NameKey> list(std::span<const NameKey> keys);
  /// Some rank has written that meter in this window.
  void note_written(KnownName& name) const { name.written_in = window_; }
  /// Follows the calls of `note_written`, and may shorten the roster.
  void end_window();
  /// Forgets all agreements, since one that failed may have reached some ranks only.
  void forget();

 private:
  using Names = std::map<NameKey, KnownName>;

  Names::iterator find_or_add(NameKey key) RANKMETER_REQUIRES(mutex_);
  [[nodiscard]] bool is_taken(Names::const_iterator place) const RANKMETER_REQUIRES(mutex_);

  // The background thread's.
  std::shared_ptr<const Roster> roster_ = std::make_shared<Roster>();
  std::uint64_t window_ = 0;

  Slot declared_ = 0;  // The flushing thread's.

  mutable Mutex mutex_;
  Names names_ RANKMETER_GUARDED_BY(mutex_);
  std::vector<KnownName*> by_slot_ RANKMETER_GUARDED_BY(mutex_);  // Null for a muted meter.
  std::set<Slot> unagreed_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
