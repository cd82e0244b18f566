// The loops that Highway compiles once for each instruction set.
#pragma once

#include <cstdint>

#include "kernels/common/summary.hpp"
#include "kernels/cpu/runs.hpp"

namespace rankmeter::detail::simd {

/// Adds a run's statistics to `summary`.
void summarize(const Run& run, Summary& summary);

/// The same with the sum of squares, for a run of float32 or float64.
void summarize_with_squares(const Run& run, Summary& summary, double& sum_squares);

/// Converts a run of a dtype that float32 holds exactly.
void widen(const Run& run, float* out);

/// The instruction sets that were compiled, as Highway's target bits.
std::int64_t compiled_targets();

}  // namespace rankmeter::detail::simd
