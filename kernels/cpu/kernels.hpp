// The kernels for host memory, in SIMD with run-time dispatch. They take any dtype, alignment and
// strides, use the calling thread alone, and sum in float64.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/common/summary.hpp"
#include "rankmeter/view.hpp"

namespace rankmeter::detail {

/// The finite check and the statistics, in one pass.
Summary summarize(const View& values);

/// Adds the values to `bins`, with exact counts.
void bin(const View& values, Bins& bins);

/// The element that lies `offset` elements from `data`.
double load(const void* data, DType dtype, std::int64_t offset);

/// TensorBoard's default edges, ascending.
const std::array<double, edge_count>& histogram_edges();

}  // namespace rankmeter::detail
