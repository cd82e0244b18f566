// Gradients in GPT-2's shapes, and a recorder of their own: a logger's is not public.
#pragma once

#include <fmt/format.h>

#include <numeric>

#include "benchmarks/gpu/workload.hpp"
#include "cuda/backend.hpp"
#include "meters/recorder.hpp"

namespace rankmeter::bench {

/// The numbers of elements of GPT-2's 148 parameters.
inline std::vector<std::size_t> gpt2_sizes() {
  constexpr std::size_t width = 768;
  std::vector<std::size_t> sizes{50257 * width, 1024 * width};
  for (int block = 0; block < 12; ++block) {
    sizes.insert(sizes.end(), {width, width, 3 * width * width, 3 * width, width * width, width});
    sizes.insert(sizes.end(),
                 {width, width, 4 * width * width, 4 * width, 4 * width * width, width});
  }
  sizes.insert(sizes.end(), {width, width});
  return sizes;
}

class Gradients {
 public:
  /// On the current device, in float32, and each that many times smaller than GPT-2's.
  Gradients(std::size_t shrink, cudaStream_t stream) {
    std::vector<std::size_t> sizes = gpt2_sizes();
    for (std::size_t& size : sizes) size = (size + shrink - 1) / shrink;
    elements_ = std::reduce(sizes.begin(), sizes.end());
    memory_ = device_array<float>(elements_);
    fill(memory_.get(), elements_, stream);
    device_.open(std::nullopt);
    views_.reserve(sizes.size());
    const float* data = memory_.get();
    for (const std::size_t size : sizes) {
      views_.push_back(device_view(std::exchange(data, data + size), size, stream));
      views_.back().device = device_.index();
      tensors_.push_back({&views_.back(), norm(fmt::format("grad/{}", tensors_.size()))});
    }
    total_ = norm("grad/total");
  }

  [[nodiscard]] std::size_t bytes() const { return elements_ * sizeof(float); }

  /// Queues each one's norm, extremes and finiteness, and their total.
  void write() {
    recorder_.write({.name = "gradients", .tensors = tensors_, .total = total_});
    if (device_.failed() || diagnostics_.dropped > 0) {
      throw std::runtime_error("the gradients were not written, so the figures are void");
    }
  }

 private:
  detail::MeterState* norm(std::string_view name) {
    return &meters_.get(name, MeterOptions{.kind = Kind::norm});
  }

  std::size_t elements_ = 0;
  std::shared_ptr<float> memory_;
  const detail::DeviceBackend backend_ = detail::cuda_backend();
  detail::Diagnostics diagnostics_{[](std::string_view) {}};
  detail::DeviceLink device_{backend_, true, diagnostics_};
  detail::MeterTable meters_{true, device_};
  detail::Recorder recorder_{meters_, device_};
  std::vector<View> views_;
  std::vector<detail::TensorWrite> tensors_;
  detail::MeterState* total_ = nullptr;
};

}  // namespace rankmeter::bench
