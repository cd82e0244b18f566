// `figures_of`: cuts a view into runs of its own dtype, since the hashes are of its very bits.
#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>
#include <utility>

#include "kernels/common/dimensions.hpp"
#include "kernels/cpu/elements.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd.hpp"

namespace rankmeter::detail {
namespace {

/// Shorter rows are gathered, since a kernel's set-up would cost more than the copy.
constexpr std::int64_t min_row_in_place = 256;

/// Reads rows of elements as wide as `Bits`, in place or else through the L1 cache.
template <typename Bits>
class RowReader {
 public:
  RowReader(DType dtype, bool hashes) : dtype_(dtype), hashes_(hashes) {}

  void read(const std::byte* data, std::span<const Dimension> dimensions) {
    if (dimensions.size() == 1) return read_row(data, dimensions.front());
    const Dimension outer = dimensions.back();
    for (std::int64_t i = 0; i < outer.extent; ++i) {
      read(data + i * outer.stride * width, dimensions.first(dimensions.size() - 1));
    }
  }

  Figures finish() {
    scan_gathered();
    return figures_;
  }

 private:
  static constexpr std::int64_t width = sizeof(Bits);

  void read_row(const std::byte* data, Dimension row) {
    const bool aligned = reinterpret_cast<std::uintptr_t>(data) % sizeof(Bits) == 0;
    if (aligned && row.stride == 1 && row.extent >= min_row_in_place) {
      return simd::scan({data, dtype_, static_cast<std::size_t>(row.extent)}, hashes_, figures_);
    }
    for (std::int64_t i = 0; i < row.extent; ++i) {
      std::memcpy(&gathered_[size_], data + i * row.stride * width, sizeof(Bits));
      if (++size_ == gathered_.size()) scan_gathered();
    }
  }

  void scan_gathered() {
    if (size_ == 0) return;
    simd::scan({gathered_.data(), dtype_, std::exchange(size_, 0)}, hashes_, figures_);
  }

  DType dtype_;
  bool hashes_;
  Figures figures_;
  std::size_t size_ = 0;
  alignas(cache_line_bytes) std::array<Bits, 8192 / sizeof(Bits)> gathered_;
};

template <typename Bits>
Figures read_rows(const std::byte* data, DType dtype, std::span<const Dimension> dimensions,
                  bool hashes) {
  RowReader<Bits> reader(dtype, hashes);
  reader.read(data, dimensions);
  return reader.finish();
}

}  // namespace

Figures figures_of(const View& values, bool hashes) {
  if (values.size() <= 0) return {};
  Dimensions storage;
  const auto [dimensions, offset, repeats] = distinct_elements(values, storage);
  const std::size_t width = size_of(values.dtype);
  const auto* data =
      static_cast<const std::byte*>(values.data) + offset * static_cast<std::int64_t>(width);
  const auto read = width == 2   ? read_rows<std::uint16_t>
                    : width == 4 ? read_rows<float>
                                 : read_rows<double>;
  return repeated(read(data, values.dtype, dimensions, hashes), repeats);
}

}  // namespace rankmeter::detail
