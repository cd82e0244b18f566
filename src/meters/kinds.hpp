// What each kind of meter means. No other code tells kinds apart, and no switch over `Kind` here
// has a default, so the compiler points at each place that a new kind needs. The CUDA kernels
// include this header, so it is C++17.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/common/row.hpp"
#include "rankmeter/types.hpp"

namespace rankmeter {
struct Reading;
}  // namespace rankmeter

namespace rankmeter::detail {

struct KindTraits {
  const char* name = nullptr;  ///< In Python, in files and in messages.
  bool weighted = false;       ///< Its writes may have a weight.
  bool has_spread = false;     ///< `Options::spread` draws its minimum and maximum.
  Keeps keeps{};
};

/// A number that is no kind gives a null name.
RANKMETER_HOST_DEVICE constexpr KindTraits traits_of(Kind kind) {
  // clang-format off
  switch (kind) {          // name   weighted  has_spread   squares              latest ticks
    case Kind::mean: return {"mean", true,     true,       {Squares::none,       false, false}};
    case Kind::sum:  return {"sum",  true,     false,      {Squares::none,       false, false}};
    case Kind::min:  return {"min",  false,    false,      {Squares::none,       false, false}};
    case Kind::max:  return {"max",  false,    false,      {Squares::none,       false, false}};
    case Kind::last: return {"last", false,    false,      {Squares::none,       true,  false}};
    case Kind::rms:  return {"rms",  true,     false,      {Squares::about_zero, false, false}};
    case Kind::std:  return {"std",  true,     false,      {Squares::about_mean, false, false}};
    case Kind::norm: return {"norm", true,     false,      {Squares::about_zero, false, true}};
    case Kind::rate: return {"rate", true,     false,      {Squares::none,       false, true}};
  }
  // clang-format on
  return {};
}

constexpr bool is_known(Kind kind) { return traits_of(kind).name != nullptr; }

/// Whether its value is an average by weight, and so the noisier the less weight it has.
constexpr bool averages(Kind kind) {
  return kind == Kind::mean || kind == Kind::rms || kind == Kind::std;
}

inline constexpr std::size_t kind_count = [] {
  std::size_t count = 0;
  while (is_known(static_cast<Kind>(count))) ++count;
  return count;
}();

/// In the order of the enumeration.
inline constexpr auto kind_names = [] {
  std::array<const char*, kind_count> names{};
  for (std::size_t i = 0; i < kind_count; ++i) names[i] = traits_of(static_cast<Kind>(i)).name;
  return names;
}();

/// The steps in which a rank wrote to a row that keeps its ticks, and a half more if the window's
/// last step is among them.
RANKMETER_HOST_DEVICE inline double steps_and_a_half(const Row& row, const wire::Sender& sender) {
  const bool in_last = holds(row.ticks, sender.last_tick);
  const bool in_its_twin = sender.repeats_step && holds(row.ticks, sender.last_tick - 1);
  return row.ticks.count - (in_last && in_its_twin ? 1.0 : 0) + (in_last || in_its_twin ? 0.5 : 0);
}

/// Whether all values of a row that keeps its ticks came after the last step, as in a validation.
/// They then have nothing to do with the time of training.
RANKMETER_HOST_DEVICE inline bool came_after_step(const Row& row, const wire::Sender& sender) {
  return sender.repeats_step && row.ticks.count == 1 && holds(row.ticks, sender.last_tick);
}

/// What one rank gives to the all-reduce. For most kinds `second` is its own value, and `extent`
/// says whether a timer wrote; the others need those words for themselves.
RANKMETER_HOST_DEVICE inline wire::KindWords words_of(Kind kind, const Row& row,
                                                      const wire::Sender& sender) {
  const auto over = [](double total, double divisor) { return divisor > 0 ? total / divisor : 0; };
  const auto usual = [&](double own, double total) {
    return wire::KindWords{own, total, own, row.timed};
  };
  const double sum = row.values.sum;
  switch (kind) {
      // clang-format off
    case Kind::mean: return usual(over(sum, row.weight), sum);
    case Kind::sum:  return usual(sum, sum);
    case Kind::min:  return usual(row.values.min, sum);
    case Kind::max:  return usual(row.values.max, sum);
    case Kind::last: return usual(row.last_value, sum);
    case Kind::rms:  return usual(sqrt(over(row.squares, row.weight)), row.squares);
    // clang-format on
    case Kind::rate: {
      if (row.values.count == 0) return {};
      const bool after_step = came_after_step(row, sender);
      const double seconds = after_step ? sender.seconds_after_step : sender.seconds;
      return {over(sum, seconds), sum, after_step ? 0.0 : 1.0, seconds};
    }
    case Kind::std:  // Only squares about zero add up over the ranks.
      return {sqrt(over(row.squares, row.weight)), sum, row.squares + over(sum, row.weight) * sum,
              0};
    case Kind::norm: {
      const double steps = steps_and_a_half(row, sender);
      return {sqrt(over(row.squares, floor(steps))), row.squares, 0, steps};
    }
  }
  return {};
}

/// Writes one rank's share of a row.
RANKMETER_HOST_DEVICE inline void pack_row(Kind kind, const Row& row, const wire::Sender& sender,
                                           double* sums, double* maxima) {
  wire::pack(row, words_of(kind, row, sender), sender.rank, sums, maxima);
}

/// What the ranks wrote together, from a reduced row. The value is NaN if the row has no finite
/// element, or its sums have overflowed.
///
/// `std` has a relative error of about 1e-16 x (mean / deviation)^2. A `norm` divides by the most
/// steps in which any rank wrote a finite value. The steps of host writes and of a graph's are not
/// added up, and with both host and GPU values a step counts even if all its GPU values were masked
/// or not finite. A `rate` takes the longest time among the ranks that wrote to it, and its first
/// step counts from the making of the logger. A `last` write of several elements stands for their
/// mean, and one with no finite element leaves the write before it in place.
Reading reading_of(Kind kind, wire::PackedRow row);
/// Whether a timer wrote to that reduced row, so that `wire::second` is the sum of the ranks'
/// times.
bool is_timed(Kind kind, wire::PackedRow row);
/// Whether the reduced row's `Reading::span` counts the window's last step, or that step's seconds.
bool spans_last_step(Kind kind, wire::PackedRow row);
/// Whether float64 has left fewer than three digits of that value.
bool is_imprecise(const Reading& reading);

/// What of the later window's `span` the earlier one's stands for already.
struct Overlap {
  bool step = false;     ///< One step, which both count.
  bool seconds = false;  ///< All of them: the earlier's are of training, and the later's are not.
};

/// The reading that one window over both would have had; of its ranks, the more extreme ones.
Reading joined(const Reading& earlier, const Reading& later, Overlap overlap = {});

}  // namespace rankmeter::detail
