#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "incidents/stalls.hpp"
#include "incidents/verdict.hpp"
#include "outages/reunion.hpp"

namespace rankmeter::detail {

/// The primary's side of a stall. When a rank says that it is stuck, it asks all for their
/// positions, and passes the verdict unless one of them is at work. For the watch's thread.
///
/// The verdict is on disk within 5 s after `stall_after`. A stall that has ended is not told again
/// for the same ranks at the same place, unless it lasts twice as long.
class RollCall {
 public:
  /// A rank that has not answered by then is silent, unless answers are still coming in.
  static constexpr Seconds time_to_answer{3};
  static constexpr Seconds time_between_answers{1};

  RollCall(Post& post, Reunion& reunion, int size, const Hosts& hosts)
      : post_(post), reunion_(reunion), size_(size), hosts_(hosts) {}

  /// Acts on the letters that have come. An incident lacks the time.
  std::optional<Incident> update(SteadyTime now);
  /// The stall is over, if there is one.
  std::optional<Incident> end_stall(SteadyTime now);

 private:
  /// A stall that has been judged, and is not over.
  struct Stall {
    Verdict verdict;
    SteadyTime began;
    std::map<int, std::int64_t> steps{};  // Of the ranks that stood still.
    bool told = false;
    bool some_went_on = false;
  };

  void read_letters(SteadyTime now);
  /// The lowest limit of the ranks that are stuck, if any is.
  [[nodiscard]] std::optional<Seconds> shortest_limit() const;
  [[nodiscard]] bool someone_is_at_work() const;
  [[nodiscard]] bool is_over() const;
  void call(SteadyTime now);
  std::optional<Incident> pass_verdict(Seconds limit, SteadyTime now);
  Post& post_;
  Reunion& reunion_;
  const int size_;
  const Hosts& hosts_;

  std::map<int, Position> positions_;  // Since the last call.
  std::uint64_t number_ = 0;
  std::optional<SteadyTime> called_at_;
  SteadyTime answered_at_;
  std::uint64_t rounds_at_call_ = 0;  // The post's.
  std::optional<Stall> stall_;
  std::map<std::string, Seconds> longest_;  // Of the stalls that ended, by their place.
};

}  // namespace rankmeter::detail
