// The kernels for host memory, in SIMD with run-time dispatch. They take any dtype, alignment and
// strides, use the calling thread alone, and sum in float64.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/common/bins.hpp"
#include "kernels/common/figures.hpp"
#include "kernels/common/moments.hpp"
#include "rankmeter/view.hpp"

namespace rankmeter::detail {

/// The finite check and the statistics, in one pass.
Summary summarize(const View& values);

/// The same with squares, and with a weight for each element unless `weights` is null. Those have
/// the shape of the values, with strides that may be 0. An element counts as in `moments_of`.
Moments measure(const View& values, const View* weights, Squares squares);

/// Of a floating-point view, in one pass. `Figures::hashes` is 0 unless it is asked for.
Figures figures_of(const View& values, bool hashes);

/// Adds the values to `bins`, with exact counts. `edges` ascend strictly and are not NaN, and
/// `bins` is for that many; with none, they are TensorBoard's.
void bin(const View& values, Bins& bins, std::span<const double> edges = {});

/// The element that lies `offset` elements from `data`.
double load(const void* data, DType dtype, std::int64_t offset);

/// TensorBoard's default edges, ascending.
const std::array<double, edge_count>& histogram_edges();

}  // namespace rankmeter::detail
