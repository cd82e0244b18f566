#include "summaries/device_reader.hpp"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "base/process.hpp"

namespace rankmeter::detail {
namespace {

std::size_t bytes_in(const View& view) {
  return static_cast<std::size_t>(view.size()) * size_of(view.dtype);
}

}  // namespace

HostCopy::HostCopy(std::unique_ptr<Pending<std::vector<std::byte>>> pending, const View& source)
    : pending_(std::move(pending)),
      view_(View{.dtype = source.dtype}.with_shape(
          std::span(source.shape).first(static_cast<std::size_t>(source.dims)))) {}

const View& HostCopy::take() {
  elements_ = pending_->take();
  view_.data = elements_.data();
  return view_;
}

std::size_t HostCopy::bytes() const { return sizeof(HostCopy) + bytes_in(view_); }

void DeviceReader::open_current() try {
  const Lock lock(mutex_);
  if (const std::shared_ptr<Device> device = backend_.open(std::nullopt)) {
    devices_[device->index] = device;
    renew_exit_actions();
  }
} catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): a value tries again
}

std::shared_ptr<Device> DeviceReader::device_of(const View& values) {
  if (!values.device) throw std::invalid_argument("the values are on no particular GPU");
  const Lock lock(mutex_);
  const auto [place, is_new] = devices_.try_emplace(*values.device);
  if (is_new) {
    place->second = backend_.open(values.device);
    renew_exit_actions();
  }
  if (!place->second) throw std::invalid_argument("the GPU could not be opened");
  return place->second;
}

template <typename Read>
auto DeviceReader::read(const View& values, const Read& call) try {
  const std::shared_ptr<Device> device = device_of(values);
  if (device->accumulator->capturing(values.stream)) {
    throw std::logic_error(
        "a SummaryWriter cannot read a tensor while a CUDA graph is being captured; add it after "
        "each replay");
  }
  return call(*device->accumulator);
} catch (const std::runtime_error& error) {
  diagnostics_->warn_once(
      "device", fmt::format("a SummaryWriter waits for the GPU, as torch's does, since it cannot "
                            "read there: {}",
                            error.what()));
  throw std::invalid_argument(error.what());
}

std::shared_ptr<HostCopy> DeviceReader::copy(const View& values) {
  if (bytes_in(values) > max_copy_bytes) {
    throw std::invalid_argument("the tensor is too large to be copied on the GPU");
  }
  return read(values, [&](DeviceAccumulator& device) {
    return std::make_shared<HostCopy>(device.snapshot(values), values);
  });
}

std::shared_ptr<Pending<Bins>> DeviceReader::histogram(const View& values,
                                                       std::span<const double> edges) {
  return read(values, [&](DeviceAccumulator& device) { return device.histogram(values, edges); });
}

void DeviceReader::close() {
  const Lock lock(mutex_);
  devices_.clear();
}

}  // namespace rankmeter::detail
