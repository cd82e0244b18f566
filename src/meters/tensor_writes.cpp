// The recorder's part in writes of many tensors.
#include "meters/tensor_writes.hpp"

#include <fmt/format.h>

#include <cstring>

#include "base/text.hpp"
#include "kernels/cpu/kernels.hpp"
#include "meters/recorder.hpp"

namespace rankmeter::detail {
namespace {

void check_floating(std::string_view name, const View& view) {
  if (view.dtype == DType::float64 || view.dtype == DType::float32 ||
      view.dtype == DType::float16 || view.dtype == DType::bfloat16) {
    return;
  }
  throw std::invalid_argument(
      fmt::format("{} takes tensors of floating-point numbers only", printable(name)));
}

bool listens(const MeterState* meter) { return meter != nullptr && !meter->muted; }

}  // namespace

void Recorder::write(const TensorWrites& writes) {
  for (const TensorWrite& tensor : writes.tensors) {
    check_floating(writes.name, *tensor.values);
    device_.check(writes.name, *tensor.values);
  }
  const double scale = writes.scale == nullptr   ? 1
                       : writes.scale->on_device ? 0
                                                 : load(writes.scale->data, writes.scale->dtype, 0);
  const auto give = [&](MeterState* meter, const Moments& share) {
    if (listens(meter) && is_something(share)) add_with_stamp(*meter, share);
  };
  Total total;
  for (const TensorWrite& tensor : writes.tensors) {
    if (tensor.values->on_device) continue;
    const Figures found = figures_of(*tensor.values, listens(tensor.checksum));
    const Shares shares = shares_of(
        found, {tensor.weight, tensor.figures, tensor.masks, writes.overflows_expected}, scale);
    give(tensor.masked, shares.masked);
    give(tensor.meter, shares.meter);
    if (tensor.checksum != nullptr) write(*tensor.checksum, checksum_of(found), 1);
    merge(total, shares.total);
  }
  give(writes.total, share_of(total, writes.overflows_expected));
  if (writes.overflows != nullptr) {
    write(*writes.overflows, total.not_finite ? writes.overflow_share : 0, 1);
  }
}

void Recorder::sum_of_squares(std::string_view name, std::span<const View> tensors,
                              const View& out) {
  Figures all;
  for (const View& tensor : tensors) {
    check_floating(name, tensor);
    device_.check(name, tensor);
    if (!tensor.on_device) merge(all, figures_of(tensor, false));
  }
  const double squares = squares_of_all(all);
  if (!out.on_device) std::memcpy(const_cast<void*>(out.data), &squares, sizeof squares);
}

}  // namespace rankmeter::detail
