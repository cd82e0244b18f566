// What a flush yields.
#pragma once

#include "rankmeter/detail/language.hpp"
#ifdef RANKMETER_DETAIL_LANGUAGE_FITS

#include <cstdint>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "rankmeter/progress.hpp"
#include "rankmeter/types.hpp"

namespace rankmeter {

/// One meter in one window, over all ranks. With no finite value, the values are NaN and the
/// ranks are -1.
struct Reading {
  static constexpr double none = std::numeric_limits<double>::quiet_NaN();

  Kind kind = Kind::mean;
  double value = none;     ///< The result, as the kind defines it.
  std::int64_t count = 0;  ///< Finite elements, unweighted.
  double weight = 0;       ///< Their total weight.
  double min = none;       ///< The lowest and the highest finite element.
  double max = none;
  std::int64_t nan_count = 0;  ///< The elements that were left out as NaN, and as Inf.
  std::int64_t inf_count = 0;
  /// The ranks whose own value is lowest and highest, compared in float32, ties to the lowest.
  int min_rank = -1;
  int max_rank = -1;
  double min_rank_value = none;  ///< Those ranks' own values, rounded to float32.
  double max_rank_value = none;
  double mean = none;  ///< For `std`: the mean about which the values deviate.
  double span = none;  ///< What the value is taken over: steps for `norm`, seconds for `rate`.
};

/// A meter or histogram held a NaN or an Inf. There is one alert for each name and window. All the
/// meters of watched models share one, the origin, which says where the NaN began.
struct Alert {
  std::string meter{};
  std::int64_t step = 0;  ///< The first bad step.
  int rank = 0;           ///< The lowest rank that was bad at that step.
  std::string host{};     ///< That rank's host.
  std::int64_t nan_count = 0;
  std::int64_t inf_count = 0;
  int ranks_affected = 0;  ///< How many ranks were bad, out of `world_size`.
  int world_size = 1;
  std::string note{};  ///< That rank's `Logger::note` in that step.
  // Only an origin has the next four members. Its `meter` is the first that went bad, and its
  // counts are those of the first bad tensor.
  /// The module or parameter; empty for the model's own code. "input" and "loss" lie outside it.
  std::string module{};
  std::string phase{};  ///< "input", "forward", "backward", "gradient" or "weight"; else empty.
  std::int64_t followed = 0;    ///< How many more of the model's meters went bad.
  bool rank_uncertain = false;  ///< A collective may have brought it from another rank.
  /// That rank's number in the whole job, of which the logger may span only a part; -1 if it is not
  /// known. It comes from MPI_COMM_WORLD or Python's torch.distributed, or else from the launcher.
  int global_rank = -1;

  /// "meter train/loss contained a nan or inf: first at step 1207 on rank 5 (node12); …"
  [[nodiscard]] std::string message() const;
};

/// One rank's time in a timer has stayed above the others' for several windows.
struct SlowRank {
  std::string meter{};
  std::int64_t step = 0;  ///< The end of the first such window.
  int rank = 0;
  std::string host{};
  double seconds = 0;    ///< Its mean time.
  double ratio = 0;      ///< That, over the other ranks' mean.
  int global_rank = -1;  ///< As in `Alert`.

  /// The sentence that the console prints.
  [[nodiscard]] std::string message() const;
};

/// An event other than an alert that someone on call wants to hear of, such as a stall.
/// docs/guides/troubleshooting.md explains each kind.
struct Incident {
  /// "stall", "recovered", "lost", "rejoined", "nonfinite", "slow_rank", "spike" or "drift". Later
  /// releases may add kinds.
  std::string kind{};
  std::int64_t step = 0;     ///< For a stall, the step that is under way.
  double time = 0;           ///< In seconds since 1970.
  std::vector<int> ranks{};  ///< The ranks to blame, ascending; 16 at most.
  std::string host{};        ///< The host of the first of those ranks.
  std::string name{};        ///< The meter, timer or parameter, if there is one.
  /// The first rank's `Logger::note` in that step. A silent or slow rank has none.
  std::string note{};
  std::string message{};  ///< A sentence for people. Its words may change.
};

/// One window. Reduced meters read the same on every rank.
struct Report {
  std::int64_t step = 0;
  double time = 0;       ///< Of the flush, in seconds since 1970.
  bool partial = false;  ///< Some rank's values are missing, or are from another window.
  std::map<std::string, Reading, std::less<>> meters{};  ///< Those that were written.
  std::vector<Alert> alerts{};                           ///< Earliest first.
  Progress progress{};

  /// Whether any rank wrote that meter in this window.
  [[nodiscard]] bool contains(std::string_view name) const { return meters.contains(name); }
  /// Throws `std::out_of_range` for a meter that no rank wrote in this window.
  const Reading& operator[](std::string_view name) const;
};

/// Thrown on every rank under `OnNonfinite::raise`.
class NonFiniteError : public std::runtime_error {
 public:
  explicit NonFiniteError(std::vector<Alert> alerts);
  /// Earliest first; never empty.
  [[nodiscard]] const std::vector<Alert>& alerts() const { return alerts_; }

 private:
  std::vector<Alert> alerts_;
};

/// Thrown by `Flush::result` when the time that it was given has passed.
class TimeoutError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace rankmeter

#endif
