// Where a test's values live. The contract tests are linked once with each
// implementation: host memory, and a CUDA device's, emulated or real.
#pragma once

#include <vector>

#include "rankmeter/rankmeter.hpp"

namespace rankmeter::testing {

/// Once in each process, before any logger: selects this rank's device, if there is to be one.
void set_up_memory(int rank);

/// A copy of `count` elements, which lives as long as the view's `owner`.
View place(const void* data, DType dtype, std::size_t count);

template <typename T>
View place(const std::vector<T>& values) {
  return place(values.data(), detail::dtype_of<T>(), values.size());
}

inline View place(float value) { return place(&value, DType::float32, 1); }

}  // namespace rankmeter::testing
