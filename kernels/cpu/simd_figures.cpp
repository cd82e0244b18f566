#include <cmath>
#include <cstring>

#include "kernels/cpu/elements.hpp"
#include "kernels/cpu/simd.hpp"

namespace rankmeter::detail::simd {

void scan(const Run& run, bool hashes, Figures& figures) {
  visit(run.dtype, [&]<typename T>(T) {
    Figures found;
    for (std::size_t i = 0; i < run.size; ++i) {
      const T* at = static_cast<const T*>(run.data) + i;
      const double x = element<T>(at, 0);
      if (std::isfinite(x)) {
        merge(found, {.squares = x * x, .count = 1, .min = x, .max = x});
      } else {
        ++(std::isnan(x) ? found.nans : x > 0 ? found.positive_infs : found.negative_infs);
      }
      if (!hashes) continue;
      std::array<std::uint32_t, 2> bits{};
      std::memcpy(bits.data(), at, sizeof(T));
      found.hashes += hash_of(bits[0], bits[1]);
    }
    merge(figures, found);
  });
}

}  // namespace rankmeter::detail::simd
