#pragma once

#include <cstdint>

namespace rankmeter::detail {

/// Which of a module's or a parameter's tensors, in the order of a step.
enum class Side : std::uint8_t { input, output, output_grad, input_grad, gradient, weight };

}  // namespace rankmeter::detail
