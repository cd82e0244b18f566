#include "rankmeter/view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "kernels/common/dimensions.hpp"

namespace rankmeter {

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
    const auto row_major = [&] {
      return storage.empty() ? 1 : storage.back().extent * storage.back().stride;
    };
    storage.push_back({new_shape[i], new_strides.empty() ? row_major() : new_strides[i]});
  }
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
