// Counts the buckets of a large tensor with one increment for every two values.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/common/moments.hpp"
#include "kernels/cpu/buckets.hpp"
#include "kernels/cpu/runs.hpp"

namespace rankmeter::detail {

/// Most of a tensor's values lie within five decades of its largest. There a logarithm in SIMD
/// names each one's slot in a byte, and two such codes index one counter. A value outside that
/// range, or too near an edge for the logarithm to be sure, goes to the exact `BucketCounter`.
class PairCounter {
 public:
  static constexpr std::size_t max_piece = 2048;
  /// The slots in the range, for each sign.
  static constexpr int range = 120;
  /// A code is twice the slot's place in the range, plus the sign bit; or else this.
  static constexpr int no_code = 2 * range;
  static constexpr int codes = no_code + 1;

  /// Whether this is the faster way for so many values on this CPU, and its counters hold them.
  static bool suits(std::int64_t size);

  explicit PairCounter(BucketCounter& exact) : exact_(exact) {}

  /// Also adds the piece to `moments`, with squares about zero. It is of float32 or float64.
  void count(const Run& piece, Moments& moments);
  /// Hands its counts to the exact counter. Call it once, at the end.
  void finish();

 private:
  BucketCounter& exact_;
  int first_slot_ = 0;  // Of the range; 0 until a piece has shown where the values lie.
  int pieces_to_pass_on_ = 0;
  std::array<float, max_piece + 1> others_{};
  std::array<std::uint32_t, std::size_t{codes} * codes> counts_{};
};

}  // namespace rankmeter::detail
