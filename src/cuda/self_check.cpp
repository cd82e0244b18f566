#include "cuda/self_check.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "kernels/cpu/kernels.hpp"
#include "meters/kinds.hpp"

namespace rankmeter::detail::cuda {
namespace {

constexpr std::size_t elements = SingleWrite::max_elements + 1;
constexpr std::size_t period = 13;  // Of the input, in elements of any dtype.
constexpr Slot scalar_slot = 0;     // And the next, for a vector of two.
constexpr Slot first_tensor_slot = 2;
constexpr Slot max_slots = 48;
constexpr Slot total_slot = max_slots - 1;  // Of a write of many tensors.
constexpr std::array floating_dtypes{DType::float64, DType::float32, DType::float16,
                                     DType::bfloat16};

/// What goes to the device, and comes back filled in.
struct CheckData {
  alignas(vector_bytes) std::array<std::uint8_t, elements * sizeof(double)> input;
  std::array<std::uint8_t, sizeof(double)> gathered;
  std::array<Row, max_slots> rows;
  std::array<DeviceBins, dtype_count> bins;
  // A histogram of the input's first bytes on one edge, which is the third of them.
  double own_edge = 0x3a;
  Moments own_moments;
  std::array<std::uint64_t, 2> own_counts;
};

/// The input as a tensor, and perhaps as its own weights.
struct TensorWrite {
  DType dtype;
  Kind kind = Kind::mean;
  std::optional<DType> weights{};
};

/// One for each kernel that reduces a tensor.
std::vector<TensorWrite> tensor_writes() {
  std::vector<TensorWrite> writes = {{DType::int32, Kind::std, DType::uint8}};
  for (int i = 0; i < dtype_count; ++i) writes.push_back({static_cast<DType>(i)});
  for (const DType dtype : floating_dtypes) {
    writes.insert(writes.end(), {{dtype, Kind::rms}, {dtype, Kind::std}});
    if (dtype == DType::float64) continue;
    writes.insert(writes.end(), {{dtype, Kind::mean, DType::boolean},
                                 {dtype, Kind::rms, DType::int64},
                                 {dtype, Kind::std, dtype}});
    if (dtype != DType::float32) writes.push_back({dtype, Kind::mean, DType::float32});
  }
  return writes;
}

bool is_near(double found, double expected) {
  return std::abs(found - expected) <= 1e-9 * expected;
}

bool agree(const Summary& found, const Summary& expected) {
  return found.count == expected.count && found.nan_count == expected.nan_count &&
         found.inf_count == expected.inf_count && found.min == expected.min &&
         found.max == expected.max && is_near(found.sum, expected.sum);
}

void queue_tensors(Accumulator& accumulator, CheckData* data, cudaStream_t stream) {
  Slot slot = first_tensor_slot;
  for (const auto& [dtype, kind, weight_dtype] : tensor_writes()) {
    const View values = device_view(&data->input, dtype, elements, stream);
    const View weights = device_view(&data->input, weight_dtype.value_or(dtype), elements, stream);
    accumulator.write(std::array{DeviceWrite{.slot = slot++,
                                             .kind = kind,
                                             .values = &values,
                                             .device_weight = weight_dtype ? &weights : nullptr}});
  }
  for (int i = 0; i < dtype_count; ++i) {
    accumulator.histogram(device_view(&data->input, static_cast<DType>(i), elements, stream),
                          &data->bins[i]);
  }
  accumulator.histogram(device_view(&data->input, DType::uint8, period, stream),
                        OwnBins{&data->own_moments, data->own_counts.data(), &data->own_edge, 1});
}

void queue_scalars(Accumulator& accumulator, CheckData* data, cudaStream_t stream) {
  const View scalar = device_view(&data->input, DType::float64, 1, stream);
  const View pair = device_view(&data->input, DType::float64, 2, stream);
  const DeviceWrite write{.slot = scalar_slot, .values = &scalar};
  accumulator.write(std::array{write});
  accumulator.reset(scalar_slot, no_track, 1, stream);
  accumulator.write(
      std::array{write, write, DeviceWrite{.slot = scalar_slot, .values = &pair, .each = true}});
  accumulator.gather(scalar, reinterpret_cast<std::byte*>(&data->gathered));
}

void queue_many(Accumulator& accumulator, CheckData* data, cudaStream_t stream) {
  std::array<View, floating_dtypes.size()> views;
  DeviceTensors many{.stream = stream, .total = {.slot = total_slot, .kind = Kind::rms}};
  for (std::size_t i = 0; i < views.size(); ++i) {
    views[i] = device_view(&data->input, floating_dtypes[i], elements, stream);
    many.tensors.push_back({.values = &views[i]});
  }
  accumulator.write(many);
}

Moments expected_of(const TensorWrite& write, const CheckData& data) {
  const Squares squares = traits_of(write.kind).keeps.squares;
  Moments total;
  for (std::size_t i = 0; i < period; ++i) {
    const auto offset = static_cast<std::int64_t>(i);
    const double weight = write.weights ? load(&data.input, *write.weights, offset) : 1;
    const Moments one = moments_of(load(&data.input, write.dtype, offset), weight, squares);
    const std::size_t repeats = (elements - i + period - 1) / period;
    Moments all = scaled(one, static_cast<double>(repeats));
    all.values.count = static_cast<double>(repeats);
    merge(total, all, squares);
  }
  return total;
}

bool are_tensors_right(const CheckData& data) {
  Slot slot = first_tensor_slot;
  for (const TensorWrite& write : tensor_writes()) {
    const Row& found = data.rows.at(slot++);
    const Moments expected = expected_of(write, data);
    if (!agree(found.values, expected.values) || !is_near(found.weight, expected.weight) ||
        !is_near(found.squares, expected.squares)) {
      return false;
    }
  }
  return true;
}

bool is_total_right(const CheckData& data) {
  Moments expected;
  for (const DType dtype : floating_dtypes) {
    merge(expected, expected_of({dtype, Kind::rms}, data), Squares::about_zero);
  }
  expected.values.sum = 0;
  const Row& found = data.rows[total_slot];
  return agree(found.values, expected.values) &&
         std::abs(found.squares - expected.squares) <= 1e-6 * expected.squares;
}

bool are_histograms_right(const CheckData& data) {
  for (int i = 0; i < dtype_count; ++i) {
    Bins expected;
    bin(host_view(&data.input, static_cast<DType>(i), elements), expected);
    if (!agree(data.bins[i].moments.values, expected.summary) ||
        !std::ranges::equal(data.bins[i].counts, expected.counts)) {
      return false;
    }
  }
  return data.own_counts[0] == 2 && data.own_counts[1] == period - 2;
}

bool are_scalars_right(const CheckData& data) {
  return data.rows[scalar_slot].values.count == 3 &&
         data.rows[scalar_slot + 1].values.sum == load(&data.input, DType::float64, 1) &&
         std::memcmp(&data.gathered, &data.input, sizeof data.gathered) == 0;
}

}  // namespace

void check_kernels(Accumulator& accumulator, Staging& staging, cudaStream_t stream) {
  Transfer transfer = staging.lend(sizeof(CheckData), stream);
  CheckData& data = *std::construct_at(transfer.host<CheckData>());
  // Read as any dtype, these bytes are finite, positive, and far from the denormals.
  for (std::size_t i = 0; i < data.input.size(); ++i) data.input[i] = 0x38 + i % period;
  transfer.upload(sizeof(CheckData));
  auto* on_device = transfer.device<CheckData>();
  queue_tensors(accumulator, on_device, stream);
  queue_scalars(accumulator, on_device, stream);
  queue_many(accumulator, on_device, stream);
  accumulator.step({}, stream);
  accumulator.take_written(0, max_slots);
  accumulator.flush({.count = max_slots, .ended = on_device->rows.data()}, stream);
  transfer.download(sizeof(CheckData));
  expect(load_track_kernels(), "run the start-up check");
  expect(cudaStreamSynchronize(stream), "run the start-up check");
  if (!are_tensors_right(data) || !is_total_right(data) || !are_histograms_right(data) ||
      !are_scalars_right(data)) {
    throw std::runtime_error("the CUDA kernels gave a wrong answer in the start-up check");
  }
}

}  // namespace rankmeter::detail::cuda
