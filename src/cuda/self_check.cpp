#include "cuda/self_check.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "kernels/cpu/kernels.hpp"

namespace rankmeter::detail::cuda {
namespace {

constexpr int dtype_count = static_cast<int>(DType::boolean) + 1;
constexpr std::size_t elements = SingleWrite::max_elements + 1;
constexpr Slot scalar_slot = dtype_count;
constexpr Slot slot_count = scalar_slot + 1;

/// What goes to the device, and comes back filled in.
struct CheckData {
  std::array<std::uint8_t, elements * sizeof(double)> input;
  std::array<std::uint8_t, sizeof(double)> gathered;
  std::array<Row, slot_count> rows;
  std::array<Bins, dtype_count> bins;
};

bool agree(const Summary& found, const Summary& expected) {
  return found.count == expected.count && found.nan_count == expected.nan_count &&
         found.inf_count == expected.inf_count && found.min == expected.min &&
         found.max == expected.max && std::abs(found.sum - expected.sum) <= 1e-9 * expected.sum;
}

void queue_work(Accumulator& accumulator, CheckData* data, cudaStream_t stream) {
  for (Slot slot = 0; slot < dtype_count; ++slot) {
    const View values = device_view(&data->input, static_cast<DType>(slot), elements, stream);
    accumulator.write(std::array{DeviceWrite{.slot = slot, .values = &values}});
    accumulator.histogram(values, &data->bins[slot]);
  }
  const View scalar = device_view(&data->input, DType::float64, 1, stream);
  const DeviceWrite write{.slot = scalar_slot, .values = &scalar};
  accumulator.write(std::array{write});
  accumulator.reset(scalar_slot, stream);
  accumulator.write(std::array{write, write});
  accumulator.gather(scalar, reinterpret_cast<std::byte*>(&data->gathered));
  accumulator.step({}, stream);
  accumulator.flush({.end = slot_count, .ended = data->rows.data()}, stream);
}

bool is_right(const CheckData& data) {
  for (Slot slot = 0; slot < dtype_count; ++slot) {
    Bins expected;
    bin(host_view(&data.input, static_cast<DType>(slot), elements), expected);
    if (!agree(data.rows[slot].values, expected.summary) ||
        !agree(data.bins[slot].summary, expected.summary) ||
        !std::ranges::equal(data.bins[slot].counts, expected.counts)) {
      return false;
    }
  }
  return data.rows[scalar_slot].values.count == 2 &&
         std::memcmp(&data.gathered, &data.input, sizeof data.gathered) == 0;
}

}  // namespace

void check_kernels(Accumulator& accumulator, Staging& staging, cudaStream_t stream) {
  Transfer transfer = staging.lend(sizeof(CheckData), stream);
  CheckData& data = *std::construct_at(transfer.host<CheckData>());
  // Read as any dtype, these bytes are finite, not negative, and far from the denormals.
  for (std::size_t i = 0; i < data.input.size(); ++i) data.input[i] = 0x38 + i % 13;
  transfer.upload(sizeof(CheckData));
  queue_work(accumulator, transfer.device<CheckData>(), stream);
  transfer.download(sizeof(CheckData));
  expect(cudaStreamSynchronize(stream), "run the start-up check");
  if (!is_right(data)) {
    throw std::runtime_error("the CUDA kernels gave a wrong answer in the start-up check");
  }
}

}  // namespace rankmeter::detail::cuda
