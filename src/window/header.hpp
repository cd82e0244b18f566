// The words that lead every flush's all-reduce.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "window/window.hpp"

namespace rankmeter::detail {

/// What one rank gives.
struct OwnHeader {
  std::array<double, wire::header_sums> sums;
  std::array<double, wire::header_maxima> maxima;
};

/// `has_new_names` says that this rank has a meter on which the ranks have not agreed.
OwnHeader own_header(const Window& window, int rank, bool has_new_names);

/// The sum to which a rank gives 1 more if it holds something that has no row in the all-reduce.
inline constexpr std::size_t extras_word = 1;
/// These two are for a rank that has written to a meter with no row there.
bool has_extras(const OwnHeader& own);
inline void announce_extras(OwnHeader& own) { own.sums[extras_word] += has_extras(own) ? 0 : 1; }

/// What the ranks said together.
struct Header {
  explicit Header(const Reduction& result);

  bool all_closed;
  bool has_extras;      // Some rank holds a histogram, or a meter that has no row.
  bool compare_timers;  // Some rank suspects that it is slow.
  bool values_lost;     // On some rank's device.
  /// The window's step: the primary's, or once that has closed, the highest of any rank.
  std::int64_t step;
  /// The lowest and highest steps of the ranks that still train.
  std::int64_t lowest_step;
  std::int64_t highest_step;
  std::size_t most_steps;  // In any rank's tracks.
  double fullest_gpu_word;
  std::optional<int> leaving_rank;
};

}  // namespace rankmeter::detail
