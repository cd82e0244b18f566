// A meter's state in one window on one rank, and its form in the all-reduce. Kernels and host code
// share these functions, so that both paths mean the same.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/common/summary.hpp"

namespace rankmeter::detail {

/// When a write was made. Its step is not known until the next `step` or `flush` names it, so
/// `tick` counts those calls. `order` grows with every write that needs one: on the host, those
/// that keep the latest value or are not finite; on a device, all. Only the writes that a graph
/// replays have an order that is not a whole number.
struct Stamp {
  double tick = 0;
  double order = 0;
};

RANKMETER_HOST_DEVICE inline bool precedes(Stamp a, Stamp b) {
  return a.tick < b.tick || (a.tick == b.tick && a.order < b.order);
}

struct Row {
  Summary values;  // Its `sum` is Σw·x.
  double weight = 0;
  double first_bad_tick = infinity;  // These two are the stamp of the first non-finite write.
  double first_bad_order = infinity;
  double last_value = 0;  // The mean of the latest write that held a finite element.
  double last_order = -1;
  double timed = 0;  // 1 if a timer wrote here.
};

RANKMETER_HOST_DEVICE inline bool written(const Row& row) {
  return row.values.count + row.values.nan_count + row.values.inf_count > 0;
}

RANKMETER_HOST_DEVICE inline bool has_bad_write(const Row& row) {
  return row.first_bad_tick < infinity;
}

RANKMETER_HOST_DEVICE inline Stamp first_bad_stamp(const Row& row) {
  return {row.first_bad_tick, row.first_bad_order};
}

/// Keeps the stamp of a non-finite write, if it is the earliest.
RANKMETER_HOST_DEVICE inline void mark_bad(Row& row, Stamp stamp) {
  if (!precedes(stamp, first_bad_stamp(row))) return;
  row.first_bad_tick = stamp.tick;
  row.first_bad_order = stamp.order;
}

RANKMETER_HOST_DEVICE inline bool is_usable(double weight) {
  return weight > 0 && weight < infinity;
}

/// What a write of that weight counts as. Host weights were checked at the call; a device weight is
/// first seen here, and if it is negative or not finite it counts as one non-finite value, in place
/// of the write.
RANKMETER_HOST_DEVICE inline Summary counted(const Summary& write, double weight) {
  if (is_usable(weight)) return write;
  if (weight == 0) return {};
  const Summary alone = summary_of(weight);
  return alone.count > 0 ? Summary{0, 0, 1, 0, infinity, -infinity} : alone;
}

/// Adds one write.
RANKMETER_HOST_DEVICE inline void add(Row& row, Summary write, double weight, bool keeps_latest,
                                      Stamp stamp) {
  if (weight == 0) return;
  if (!is_usable(weight)) {
    write = counted(write, weight);
    weight = 1;
  }
  if (has_nonfinite(write)) mark_bad(row, stamp);
  if (keeps_latest && write.count > 0 && stamp.order >= row.last_order) {
    row.last_value = write.sum / write.count;
    row.last_order = stamp.order;
  }
  row.weight += weight * write.count;
  write.sum *= weight;
  merge(row.values, write);
}

/// Merges two parts of one rank's window, such as the host's and the device's.
RANKMETER_HOST_DEVICE inline void merge(Row& into, const Row& other) {
  merge(into.values, other.values);
  into.weight += other.weight;
  mark_bad(into, first_bad_stamp(other));
  if (other.last_order >= into.last_order) {
    into.last_value = other.last_value;
    into.last_order = other.last_order;
  }
  if (other.timed > into.timed) into.timed = other.timed;
}

/// `Meter::reset`: forgets the values, but not that any was non-finite.
RANKMETER_HOST_DEVICE inline void forget_values(Row& row) {
  Row kept;
  kept.values.nan_count = row.values.nan_count;
  kept.values.inf_count = row.values.inf_count;
  mark_bad(kept, first_bad_stamp(row));
  row = kept;
}

/// The all-reduce is two arrays of doubles, one summed and one maximised. Each holds a header, and
/// then these fields for each agreed name.
namespace wire {

enum Sum : std::uint8_t { total, weight, count, nans, infs, ranks, own_total, row_sums };
enum Max : std::uint8_t { max, negated_min, highest_rank, lowest_rank, timed, row_maxima };
inline constexpr int header_sums = 4;
inline constexpr int header_maxima = 4;

inline constexpr int rank_bits = 20;
inline constexpr int max_ranks = 1 << rank_bits;

/// A float32 and a rank in one exact double, ordered by the value and then by the lower rank.
RANKMETER_HOST_DEVICE inline double rank_key(double value, int rank) {
  const float rounded = static_cast<float>(value) + 0.0F;  // -0 ties with 0.
  std::uint32_t bits = 0;
  memcpy(&bits, &rounded, sizeof bits);
  bits = (bits >> 31U) != 0 ? ~bits : bits | 0x80000000U;
  return static_cast<double>(bits) * max_ranks + (max_ranks - 1 - rank);
}

/// Writes one rank's share of a row. `own` is that rank's own value, and counts only if the row has
/// a finite element. A NaN never enters `maxima`, where collectives would lose it.
RANKMETER_HOST_DEVICE inline void pack(const Row& row, double own, int rank, double* sums,
                                       double* maxima) {
  const Summary& values = row.values;
  const bool finite = values.count > 0;
  const bool ranked = finite && summary_of(own).nan_count == 0;

  sums[total] = values.sum;
  sums[weight] = row.weight;
  sums[count] = values.count;
  sums[nans] = values.nan_count;
  sums[infs] = values.inf_count;
  sums[ranks] = finite ? 1 : 0;
  sums[own_total] = finite ? own : 0;
  maxima[max] = values.max;
  maxima[negated_min] = -values.min;
  maxima[highest_rank] = ranked ? rank_key(own, rank) : -1;
  maxima[lowest_rank] = ranked ? rank_key(-own, rank) : -1;
  maxima[timed] = row.timed;
}

/// One row of an all-reduce's result.
struct PackedRow {
  const double* sums;
  const double* maxima;
};

}  // namespace wire
}  // namespace rankmeter::detail
