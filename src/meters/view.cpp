#include "rankmeter/view.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "kernels/common/dimensions.hpp"
#include "kernels/common/summary.hpp"

namespace rankmeter {
namespace {

/// Throws if elements in those dimensions would lie outside the view's bounds.
void check_reach(const View& view, std::span<const detail::Dimension> dimensions,
                 std::span<const std::int64_t> shape) {
  if (!view.bounds || std::ranges::count(shape, 0) > 0) return;
  const auto address = [](const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
  };
  const std::uintptr_t offset = address(view.data) - address(view.bounds->data());
  // The caller may have pointed the view at other memory.
  if (offset != 0 && offset >= view.bounds->size()) return;

  // In float64, which cannot overflow here, and is exact for all the memory that there can be.
  const auto element = static_cast<double>(detail::size_of(view.dtype));
  const double count = static_cast<double>(view.bounds->size()) / element;
  double first = static_cast<double>(offset) / element;
  double last = first;
  for (const auto [extent, stride] : dimensions) {
    (stride < 0 ? first : last) += static_cast<double>(extent - 1) * static_cast<double>(stride);
  }
  if (first >= 0 && last + 1 <= count) return;
  throw std::invalid_argument(
      fmt::format("with_shape reaches beyond its range: the shape ({}) needs element {:.0f}, and "
                  "the range has {:.0f}",
                  fmt::join(shape, ", "), first < 0 ? first : last, count));
}

}  // namespace

View View::with_shape(std::span<const std::int64_t> new_shape,
                      std::span<const std::int64_t> new_strides) const {
  if (!new_strides.empty() && new_strides.size() != new_shape.size()) {
    throw std::invalid_argument("a view needs one stride for each dimension, or none at all");
  }
  if (std::ranges::any_of(new_shape, [](std::int64_t extent) { return extent < 0; })) {
    throw std::invalid_argument("a view's dimensions cannot be negative");
  }
  std::vector<detail::Dimension> storage;
  storage.reserve(new_shape.size());
  for (std::size_t i = new_shape.size(); i-- > 0;) {
    std::int64_t stride = new_strides.empty() ? 1 : new_strides[i];
    if (new_strides.empty() && !storage.empty() &&
        __builtin_mul_overflow(storage.back().extent, storage.back().stride, &stride)) {
      throw std::invalid_argument("a view's shape has too many elements");
    }
    storage.push_back({new_shape[i], stride});
  }
  check_reach(*this, storage, new_shape);
  std::span dimensions = storage;
  if (dimensions.size() > max_dims) dimensions = detail::merge_dimensions(dimensions);
  if (dimensions.size() > max_dims) {
    throw std::invalid_argument(fmt::format(
        "a view has at most {} dimensions that are not contiguous; make a contiguous copy",
        max_dims));
  }
  View result = *this;
  result.dims = static_cast<int>(dimensions.size());
  std::size_t dim = dimensions.size();
  for (const auto [extent, stride] : dimensions) {
    result.shape[--dim] = extent;
    result.strides[dim] = stride;
  }
  return result;
}

}  // namespace rankmeter
