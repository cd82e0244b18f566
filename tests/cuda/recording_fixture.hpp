#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "cuda/backend.hpp"
#include "cuda/gpu.hpp"
#include "support/recording_parts.hpp"

namespace rankmeter::testing {

/// `RecordingParts` on the current device, with a stream and some numbers there.
class DeviceRecording : public ::testing::Test, public RecordingParts {
 protected:
  DeviceRecording() : RecordingParts(detail::cuda_backend()) { device.open(std::nullopt); }

  /// The sightings once the stream's work has ended.
  std::vector<detail::Sighting> seen() {
    must(cudaStreamSynchronize(stream));
    return recorder.take_sightings();
  }
  /// The device's rows.
  std::vector<detail::SlotRow> end_window() {
    meters.take_rows(0, meters.size());
    return result_of(device.opened().accumulator->flush({0, meters.size(), stream}));
  }

  const OwnedStream owned_stream = make_stream();
  const Stream stream = owned_stream.get();
  const Tensor<float> numbers{1, 0, -1, NAN, INFINITY};
  const View one = numbers.at(0, stream);
  const View zero = numbers.at(1, stream);
  const View negative = numbers.at(2, stream);
  const View nan = numbers.at(3, stream);
  const View tensor = numbers.all(stream);
};

}  // namespace rankmeter::testing
