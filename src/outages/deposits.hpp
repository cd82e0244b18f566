// Values that ranks leave with a primary that is later than they are.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>

#include "base/diagnostics.hpp"
#include "base/locks.hpp"
#include "comm/post.hpp"
#include "meters/name_key.hpp"
#include "outages/turn.hpp"

namespace rankmeter::detail {

/// Meters and histograms, each in the form in which it is all-reduced.
using PackedValues = std::map<NameKey, Reduction>;

/// Does what an all-reduce would. `into` may be empty.
void combine(Reduction& into, const Reduction& other);

/// Mails this rank's part of a window to the primary, and says whether it went.
/// `count` is its number of values, and `intact` says that the device lost none.
bool deposit(Post& post, const Turn& turn, const PackedValues& values, std::int64_t count,
             bool intact);

/// The other ranks' part of one window.
struct Deposit {
  PackedValues values{};
  std::int64_t step = 0;  ///< The highest of any of them.
  bool whole = false;
};

/// Keeps them on the primary until it has come as far. Thread-safe.
class Deposits {
 public:
  static constexpr std::size_t max_bytes = std::size_t{256} << 20U;

  Deposits(Post& post, int size, Diagnostics& diagnostics)
      : post_(post), size_(size), diagnostics_(diagnostics) {}

  /// Takes in the letters that have come.
  void update();
  /// Whether every other rank has left its part of the window after `since`, or closed before it.
  [[nodiscard]] bool is_complete(WindowId since);
  /// Removes what has come for that window. Earlier ones are dropped, now and from now on.
  Deposit take(WindowId since);
  /// Drops that window's too.
  void drop_through(WindowId since);

 private:
  struct Entry {
    Deposit deposit{.whole = true};
    int ranks = 0;  // But for those that have closed.
    int missing_parts = 0;
    std::int64_t count = 0;
    std::size_t bytes = 0;
  };

  [[nodiscard]] bool completes(const Entry& entry, WindowId since) const RANKMETER_REQUIRES(mutex_);
  void pass(WindowId since) RANKMETER_REQUIRES(mutex_);

  Post& post_;
  const int size_;
  Diagnostics& diagnostics_;

  Mutex mutex_{LockOrder::trouble};
  std::map<WindowId, Entry> entries_ RANKMETER_GUARDED_BY(mutex_);
  std::multiset<WindowId> closed_ RANKMETER_GUARDED_BY(mutex_);  // Each such rank's last `since`.
  std::optional<WindowId> passed_ RANKMETER_GUARDED_BY(mutex_);
  std::size_t bytes_ RANKMETER_GUARDED_BY(mutex_) = 0;
};

}  // namespace rankmeter::detail
