#include "cuda/many/batches.hpp"

#include <algorithm>
#include <cassert>

#include "kernels/common/dimensions.hpp"
#include "meters/kinds.hpp"
#include "meters/meter_table.hpp"

namespace rankmeter::detail::cuda {
namespace {

static_assert(max_meters < 1U << TensorBatch::index_bits);
static_assert(kind_count <= 1U << TensorBatch::kind_bits);

Target target_of(const DeviceTarget& target) { return {target.slot, target.track, 0, target.kind}; }

void set_target(TensorBatch::Item& item, TensorRole role, const DeviceTarget& target) {
  const unsigned shift = role * TensorBatch::index_bits;
  item.next_slots |= static_cast<std::uint64_t>(target.slot + 1) << shift;
  item.next_tracks |= static_cast<std::uint64_t>(target.track + 1) << shift;
  item.kinds |= static_cast<unsigned>(target.kind) << (role * TensorBatch::kind_bits);
}

TensorLayout layout_of(std::span<const Dimension> dimensions, std::int64_t width) {
  TensorLayout layout{.size = 1};
  for (const auto [extent, stride] : dimensions) {
    layout.size *= extent;
    layout.shape[layout.dims] = extent;
    layout.strides[layout.dims++] = stride * width;
  }
  return layout;
}

}  // namespace

Batches::Batches(const DeviceTensors& write)
    : left_(write.tensors),
      tick_(write.stamp.tick),
      order_of_total_(write.stamp.order),
      job_{.scale = write.scale,
           .overflows_expected = write.overflows_expected,
           .start = write.on_host,
           .total = target_of(write.total),
           .overflows = target_of(write.overflows),
           .overflow_share = write.overflow_share,
           .squares = write.squares} {
  if (write.device_scale != nullptr) {
    job_.device_scale = static_cast<const char*>(write.device_scale->data);
    job_.scale_dtype = write.device_scale->dtype;
  }
}

bool Batches::next() {
  job_.is_first = launches_++ == 0;
  if (left_.empty() && !job_.is_first) return false;
  batch_.count = weights_ = 0;
  batch_.strided = -1;
  first_order_ = left_.empty() ? order_of_total_ : left_.front().order;
  while (!left_.empty() && add(left_.front())) left_ = left_.subspan(1);
  job_.is_last = left_.empty();
  if (job_.is_last) last_order_ = order_of_total_;
  return true;
}

bool Batches::add(const DeviceTensor& tensor) {
  const double later = tensor.order - first_order_;
  const auto weight = static_cast<int>(
      std::find(batch_.weights, batch_.weights + weights_, tensor.weight) - batch_.weights);
  if (batch_.count == TensorBatch::capacity || later > TensorBatch::max_later ||
      weight == TensorBatch::max_weights) {
    return false;
  }
  const View& view = *tensor.values;
  assert(view.dtype <= DType::bfloat16);
  Dimensions storage;
  const auto [dimensions, offset, repeats] = distinct_elements(view, storage);
  const auto width = static_cast<std::int64_t>(size_of(view.dtype));
  std::int64_t work = dimensions.front().extent * width;
  if (dimensions.size() > 1 || dimensions.front().stride != 1 || repeats > 1 ||
      reinterpret_cast<std::uintptr_t>(view.data) % size_of(view.dtype) != 0) {
    if (batch_.strided >= 0) return false;
    batch_.strided = batch_.count;
    batch_.layout = layout_of(dimensions, width);
    batch_.repeats = repeats;
    work = batch_.layout.size * strided_element_work;
  }

  TensorBatch::Item item{};
  item.data = static_cast<const char*>(view.data) + offset * width;
  item.end = static_cast<std::uint64_t>(start_of(batch_, batch_.count) + work);
  item.dtype = static_cast<unsigned>(view.dtype);
  item.figures = tensor.figures ? 1 : 0;
  item.masks = tensor.masks ? 1 : 0;
  item.weight = static_cast<unsigned>(weight);
  set_target(item, meter_role, tensor.meter);
  set_target(item, masked_role, tensor.masked);
  set_target(item, checksum_role, tensor.checksum);
  if (weight == weights_) batch_.weights[weights_++] = tensor.weight;
  batch_.later[batch_.count] = static_cast<std::uint16_t>(later);
  batch_.items[batch_.count++] = item;
  last_order_ = tensor.order;
  return true;
}

}  // namespace rankmeter::detail::cuda
