#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/locks.hpp"
#include "comm/post.hpp"
#include "outages/turn.hpp"

namespace rankmeter::detail {

/// The beginning or the end of an outage.
struct OutageNews {
  bool over = false;
  bool at_close = false;  ///< No window of training follows.
  std::int64_t step = 0;
  std::vector<int> ranks{};  ///< Those that caused it, ascending; none if that is not known.
  bool left = false;         ///< They have left without a call to close.
  std::string reason{};      ///< As the lowest rank that has one gave it.
  std::string note{};        ///< The first culprit's, if it has written.
  Seconds lasted{};
};

/// The primary's side of an outage. It ends the epoch when any rank has left it, and opens the next
/// once all ranks have: each has then flushed again, and so is back. Thread-safe.
class Reunion {
 public:
  Reunion(Post& post, int size) : post_(post), size_(size) {}

  /// Acts on the letters that have come. `turn` is given by the thread that ends windows. Where no
  /// background thread does that, only such a call opens an epoch.
  void update(const Turn* turn = nullptr);
  /// Without a mailbox: the ranks try the next epoch by themselves.
  void open_unasked();
  /// All ranks have reduced that window together again.
  void end_outage(const Turn& turn);
  /// The ranks that have closed or left in an outage.
  [[nodiscard]] std::vector<int> gone();
  /// What has happened since the last call. With `last`, it waits for no more letters.
  std::vector<OutageNews> take_news(bool last);

 private:
  void admit(int rank, Absence absence) RANKMETER_REQUIRES(mutex_);
  void name_the_lost() RANKMETER_REQUIRES(mutex_);
  void open_epoch(const Turn* turn) RANKMETER_REQUIRES(mutex_);
  [[nodiscard]] std::vector<int> culprits() const RANKMETER_REQUIRES(mutex_);

  Post& post_;
  const int size_;

  Mutex mutex_{LockOrder::trouble};
  // Of the epoch that has ended, if one has.
  std::map<int, Absence> absent_ RANKMETER_GUARDED_BY(mutex_);
  int first_absent_ RANKMETER_GUARDED_BY(mutex_) = 0;
  int last_absent_ RANKMETER_GUARDED_BY(mutex_) = 0;
  SteadyTime ended_at_ RANKMETER_GUARDED_BY(mutex_);
  SteadyTime heard_at_ RANKMETER_GUARDED_BY(mutex_);
  bool named_ RANKMETER_GUARDED_BY(mutex_) = false;
  // Of the outage, which spans several epochs if they fail before a window is whole.
  int epochs_ RANKMETER_GUARDED_BY(mutex_) = 0;
  SteadyTime began_ RANKMETER_GUARDED_BY(mutex_);
  std::optional<std::vector<int>> lost_ RANKMETER_GUARDED_BY(mutex_);

  std::set<int> gone_ RANKMETER_GUARDED_BY(mutex_);
  std::vector<OutageNews> news_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
