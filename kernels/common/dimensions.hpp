// Fewer dimensions for the same elements, so that a kernel's loops are longer.
#pragma once

#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "rankmeter/view.hpp"

namespace rankmeter::detail {

/// Lists of these have the innermost first.
struct Dimension {
  std::int64_t extent;
  std::int64_t stride;  // In elements.
};

using Dimensions = std::array<Dimension, View::max_dims>;

/// Copies the view's dimensions to `storage`, and returns those.
inline std::span<Dimension> dimensions_of(const View& view, Dimensions& storage) {
  assert(view.dims >= 0 && view.dims <= View::max_dims);
  const auto dims = static_cast<std::size_t>(view.dims);
  for (std::size_t i = 0; i < dims; ++i) storage[dims - 1 - i] = {view.shape[i], view.strides[i]};
  return std::span(storage).first(dims);
}

/// Drops dimensions of one element, and joins each that continues the one inside it. The elements
/// keep their order. Returns the dimensions that are left.
inline std::span<Dimension> merge_dimensions(std::span<Dimension> dimensions) {
  std::size_t kept = 0;
  for (const Dimension next : dimensions) {
    if (next.extent == 1) continue;
    if (kept > 0 && next.stride == dimensions[kept - 1].extent * dimensions[kept - 1].stride) {
      dimensions[kept - 1].extent *= next.extent;
    } else {
      dimensions[kept++] = next;
    }
  }
  return dimensions.first(kept);
}

/// Puts the elements in the order of their addresses, so that a transposed, flipped or
/// channels-last tensor merges into one run. Returns the offset of the lowest element.
inline std::int64_t sort_by_address(std::span<Dimension> dimensions) {
  std::int64_t lowest = 0;
  for (std::size_t dim = 0; dim < dimensions.size(); ++dim) {
    if (Dimension& next = dimensions[dim]; next.stride < 0) {
      lowest += (next.extent - 1) * next.stride;
      next.stride = -next.stride;
    }
    for (std::size_t i = dim; i > 0 && dimensions[i].stride < dimensions[i - 1].stride; --i) {
      std::swap(dimensions[i], dimensions[i - 1]);
    }
  }
  return lowest;
}

/// A view's elements in the order of their addresses, without the dimensions of stride 0.
struct DistinctElements {
  std::span<const Dimension> dimensions;  // At least one.
  std::int64_t offset;                    // Of the lowest element.
  std::int64_t repeats;                   // How often each counts.
};

/// The view must not be empty.
inline DistinctElements distinct_elements(const View& view, Dimensions& storage) {
  const std::span<Dimension> dimensions = dimensions_of(view, storage);
  std::int64_t repeats = 1;
  for (Dimension& dimension : dimensions) {
    if (dimension.stride == 0) repeats *= std::exchange(dimension.extent, 1);
  }
  const std::int64_t offset = sort_by_address(dimensions);
  std::size_t dims = merge_dimensions(dimensions).size();
  if (dims == 0) storage[dims++] = {1, 1};
  return {std::span(storage).first(dims), offset, repeats};
}

}  // namespace rankmeter::detail
