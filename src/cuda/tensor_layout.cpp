#include "cuda/tensor_layout.hpp"

#include "kernels/common/dimensions.hpp"

namespace rankmeter::detail::cuda {
namespace {

static_assert(TensorLayout::max_dims == View::max_dims);

/// The layout of those dimensions, whose first element lies `offset` elements into the view.
TensorLayout layout_of(const View& view, std::span<Dimension> dimensions, std::int64_t offset) {
  const auto bytes = static_cast<std::int64_t>(size_of(view.dtype));
  TensorLayout layout{.data = static_cast<const char*>(view.data) + offset * bytes,
                      .size = view.size(),
                      .dtype = view.dtype};
  for (const auto [extent, stride] : merge_dimensions(dimensions)) {
    layout.shape[layout.dims] = extent;
    layout.strides[layout.dims++] = stride * bytes;
  }
  return layout;
}

}  // namespace

TensorLayout ordered_layout(const View& view) {
  Dimensions storage;
  return layout_of(view, dimensions_of(view, storage), 0);
}

TensorLayout unordered_layout(const View& view) {
  Dimensions storage;
  const std::span<Dimension> dimensions = dimensions_of(view, storage);
  return layout_of(view, dimensions, sort_by_address(dimensions));
}

}  // namespace rankmeter::detail::cuda
