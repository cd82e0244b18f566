// What the kernels share that work through a view piece by piece.
#pragma once

#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/common/moments.hpp"
#include "kernels/cpu/elements.hpp"
#include "kernels/cpu/simd.hpp"

namespace rankmeter::detail {

/// Room for a piece of a narrow dtype, as float32.
template <std::size_t Size>
class Widener {
 public:
  /// The same elements as float32 or float64, valid until the next call.
  Run operator()(const Run& piece) {
    assert(piece.size <= Size);
    if (size_of(piece.dtype) >= sizeof(float)) return piece;
    simd::widen(piece, widened_.data());
    return {widened_.data(), DType::float32, piece.size};
  }

 private:
  alignas(cache_line_bytes) std::array<float, Size> widened_;
};

/// Of that many copies of the elements.
inline Moments repeated(Moments moments, std::int64_t repeats) {
  const auto times = static_cast<double>(repeats);
  moments.values.count *= times;
  moments.values.nan_count *= times;
  moments.values.inf_count *= times;
  return scaled(moments, times);
}

/// Hands `use` a piece that a `Widener` gave, as a span of float or double.
template <typename Use>
void with_span(const Run& piece, const Use& use) {
  if (piece.dtype == DType::float32) {
    use(std::span(static_cast<const float*>(piece.data), piece.size));
  } else {
    use(std::span(static_cast<const double*>(piece.data), piece.size));
  }
}

}  // namespace rankmeter::detail
