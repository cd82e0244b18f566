#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/device.hpp"

namespace rankmeter::detail {

/// `Backends::open_device` for CUDA. It never creates a context unless `index` asks for one.
std::unique_ptr<Device> open_cuda_device(std::optional<int> index);

/// The rest of what `Backends` needs of CUDA.
std::optional<int> locate_cuda_memory(const void* address);
std::string identify_cuda_device(int index);
bool is_cuda_capturing(Stream stream);
void ignore_cuda_captures();

}  // namespace rankmeter::detail
