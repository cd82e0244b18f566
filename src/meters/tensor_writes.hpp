// Writes of many tensors at once, as a model's gradients are.
#pragma once

#include <span>
#include <string_view>

#include "meters/meter_table.hpp"

namespace rankmeter::detail {

/// One tensor, and the meters that learn of it. Any meter may be null. Those that get figures are
/// `rms` or `norm` meters.
struct TensorWrite {
  const View* values =
      nullptr;  ///< Of a floating type, with any strides. If empty, it has only a checksum.
  MeterState* meter = nullptr;
  bool figures = true;  ///< If false, `meter` gets only the counts of NaNs and Infs, if any.
  double weight = 1;    ///< Of each element, in `meter` and in the total.
  bool masks = false;   ///< Its −inf elements count for nothing in `meter` and in the total.
  /// With `masks`: gets the count of those elements as Infs, if there are any.
  MeterState* masked = nullptr;
  /// Gets one value of weight 1: a whole number below 2^24 that depends on every bit of the
  /// elements, and not on their order, alignment or the processor.
  MeterState* checksum = nullptr;
};

struct TensorWrites {
  std::string_view name{};  ///< For messages.
  /// Some may be on the host and some on the device, where all are on one stream.
  std::span<const TensorWrite> tensors{};
  /// Gets the figures of all tensors together; or one NaN, if any is not finite.
  MeterState* total = nullptr;
  /// Null, or one positive element where the tensors are or on the host. Values are divided by it.
  /// One that is not positive and finite, or is on the device for a tensor on the host, leaves only
  /// the counts of NaNs and Infs, and the checksum.
  const View* scale = nullptr;
  /// A tensor that is not finite counts for nothing, and then neither does the total.
  bool overflows_expected = false;
  /// Gets `overflow_share` if any tensor is not finite, and else 0. It is a `sum` meter.
  MeterState* overflows = nullptr;
  double overflow_share = 1;
};

}  // namespace rankmeter::detail
