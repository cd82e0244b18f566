#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "cuda/gpu.hpp"
#include "cuda/nccl/communicator.hpp"
#include "support/job.hpp"
#include "support/recording_sink.hpp"

namespace rankmeter::testing {

/// A logger over all ranks, two streams, and the numbers 0 to 9 and then NaN on the device.
class DeviceJob : public ::testing::Test {
 protected:
  static constexpr std::size_t nan_index = 10;

  void TearDown() override { log.close(); }

  [[nodiscard]] View number(std::size_t value, Stream on) const { return numbers.at(value, on); }

  /// Flushes empty windows until the meters made so far travel in NCCL's own all-reduce.
  void settle(std::int64_t step = 0) {
    for (std::size_t i = 0; i <= detail::cuda::nccl_window_limit; ++i)
      (void)log.flush(step).result();
  }

  const OwnedStream owned_stream = make_stream();
  const OwnedStream owned_other = make_stream();
  const Stream stream = owned_stream.get();
  const Stream other = owned_other.get();
  const Tensor<float> numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, NAN};
  const std::shared_ptr<RecordingSink> sink = std::make_shared<RecordingSink>();
  Logger log = open_job({.sinks = {sink}});
  const int ranks = log.world_size();
};

}  // namespace rankmeter::testing
