// The loops that Highway compiles once for each instruction set.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/common/figures.hpp"
#include "kernels/common/moments.hpp"
#include "kernels/cpu/runs.hpp"

namespace rankmeter::detail::simd {

/// Adds a run's statistics to `moments`, each element with the weight 1. With squares, the run is
/// of a floating-point dtype.
void measure(const Run& run, Squares squares, Moments& moments);

/// The same with a weight for each element. Both runs are of float32 or float64, and of one size.
/// They may be read twice, so they should fit the L1 cache.
void measure_weighted(const Run& values, const Run& weights, Squares squares, Moments& moments);

/// Adds a run of a floating-point dtype to `figures`.
void scan(const Run& run, bool hashes, Figures& figures);

/// Increments a `PairCounter`'s counter for each two values. It copies those that get no code to
/// `others`, which has room for all and one more, and returns how many they are. It also does
/// `measure` about zero, whose work hides behind the increments.
std::size_t count_pairs(std::span<const float> values, int first_slot, std::uint32_t* counts,
                        float* others, Moments& moments);
/// Of a vector, in the instruction set that is in use.
std::size_t float_lanes();

/// Converts a run of a dtype that float32 holds exactly.
void widen(const Run& run, float* out);
/// Converts aligned, contiguous integers of 32 or 64 bits.
void widen_integers(const void* data, DType dtype, std::size_t size, double* out);

/// The instruction sets that were compiled, as Highway's target bits.
std::int64_t compiled_targets();

}  // namespace rankmeter::detail::simd
