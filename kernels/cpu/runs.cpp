#include "kernels/cpu/runs.hpp"

#include <algorithm>
#include <utility>

#include "kernels/common/summary.hpp"
#include "kernels/cpu/elements.hpp"

namespace rankmeter::detail {
namespace {

/// Shorter rows are gathered, since a kernel's set-up would cost more than the copy.
constexpr std::int64_t min_row_in_place = 64;

}  // namespace

Runs::Runs(const View& view) : data_(static_cast<const std::byte*>(view.data)), dtype_(view.dtype) {
  const std::span<Dimension> dimensions = dimensions_of(view, dimensions_);
  for (Dimension& dimension : dimensions) {
    if (dimension.stride == 0) repeats_ *= std::exchange(dimension.extent, 1);
  }
  row_ = sort_by_address(dimensions);
  dims_ = merge_dimensions(dimensions).size();
  if (dims_ == 0) dimensions_[dims_++] = {1, 1};

  const bool aligned = (reinterpret_cast<std::uintptr_t>(data_) & (size_of(dtype_) - 1)) == 0;
  const bool has_kernel =
      dtype_ == DType::float64 || visit(dtype_, []<typename T>(T) { return fits_float32<T>; });
  const Dimension& row = dimensions_[0];
  in_place_ =
      aligned && has_kernel && row.stride == 1 && (dims_ == 1 || row.extent >= min_row_in_place);
}

Run Runs::next() {
  if (done_) return {};
  if (!in_place_) return visit(dtype_, [this]<typename T>(T) { return gather<T>(); });
  const Run run{data_ + row_ * static_cast<std::int64_t>(size_of(dtype_)), dtype_,
                static_cast<std::size_t>(dimensions_[0].extent)};
  next_row();
  return run;
}

template <typename T>
Run Runs::gather() {
  const Dimension row = dimensions_[0];
  std::size_t size = 0;
  while (!done_ && size < gathered_.size()) {
    const auto room = static_cast<std::int64_t>(gathered_.size() - size);
    const std::int64_t end = std::min(row.extent, indices_[0] + room);
    for (std::int64_t i = indices_[0]; i < end; ++i) {
      gathered_[size++] = element<T>(data_, row_ + i * row.stride);
    }
    indices_[0] = end;
    if (end == row.extent) next_row();
  }
  return {gathered_.data(), DType::float64, size};
}

void Runs::next_row() {
  indices_[0] = 0;
  for (std::size_t i = 1; i < dims_; ++i) {
    const Dimension& dimension = dimensions_[i];
    if (++indices_[i] < dimension.extent) {
      row_ += dimension.stride;
      return;
    }
    row_ -= (dimension.extent - 1) * dimension.stride;
    indices_[i] = 0;
  }
  done_ = true;
}

}  // namespace rankmeter::detail
