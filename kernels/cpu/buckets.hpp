// Exact histogram buckets, found from a number's bits without a search.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/common/bins.hpp"

namespace rankmeter::detail {

/// The bucket of a finite value.
std::size_t bucket_of(float value);
std::size_t bucket_of(double value);

/// Counts many values. NaN and Inf are passed over.
class BucketCounter {
 public:
  /// `T` is float or double.
  template <typename T>
  void count(std::span<const T> values);

  /// For values that were counted elsewhere.
  void add(std::size_t slot, bool negative, std::uint64_t count) {
    counts_[0][(negative ? slots_per_sign : 0) + slot] += count;
  }

  /// Adds each count to `bins`, `repeats` times.
  void add_to(Bins& bins, std::uint64_t repeats) const;

  /// Slots are buckets in the order of a float's bits: from zero up, then from zero down. Each
  /// half starts with a slot for zero itself, since -0 belongs with 0, and ends with one for what
  /// is not finite.
  static constexpr std::size_t slots_per_sign = bucket_count / 2 + 2;

 private:
  /// Neighbours count in different copies, so that a run of equal values, such as the zeros of a
  /// sparse gradient, is not one chain of dependent increments.
  static constexpr std::size_t copies = 4;
  std::array<std::array<std::uint64_t, 2 * slots_per_sign>, copies> counts_{};
};

}  // namespace rankmeter::detail
