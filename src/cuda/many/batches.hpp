#pragma once

#include "kernels/cuda/many.hpp"
#include "meters/device.hpp"

namespace rankmeter::detail::cuda {

/// Cuts a write of many tensors into launches. One ends when it is full, at a second tensor that is
/// strided or broadcast, or at one weight too many. There is at least one.
class Batches {
 public:
  explicit Batches(const DeviceTensors& write);

  /// Moves on to the next launch, and at first to the first. False if there is none.
  bool next();

  [[nodiscard]] const TensorBatch& batch() const { return batch_; }
  [[nodiscard]] const ManyJob& job() const { return job_; }
  [[nodiscard]] Stamp last_stamp() const { return {tick_, last_order_}; }
  /// How many the launch spans.
  [[nodiscard]] int orders() const { return static_cast<int>(last_order_ - first_order_) + 1; }

 private:
  /// False if it must wait for the next launch.
  bool add(const DeviceTensor& tensor);

  std::span<const DeviceTensor> left_;
  double tick_;
  double order_of_total_;
  double first_order_ = 0;
  double last_order_ = 0;
  int launches_ = 0;
  int weights_ = 0;  // In the batch.
  TensorBatch batch_{};
  ManyJob job_;
};

}  // namespace rankmeter::detail::cuda
