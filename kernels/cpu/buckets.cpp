#include "kernels/cpu/buckets.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/cpu/elements.hpp"
#include "kernels/cpu/kernels.hpp"

namespace rankmeter::detail {
namespace {

constexpr std::size_t zero_edge = edge_count / 2;
constexpr std::size_t slots_per_sign = BucketCounter::slots_per_sign;

constexpr std::array<double, edge_count> edges = [] {
  std::array<double, edge_count> result{};
  double edge = 1e-12;
  for (std::size_t i = 1; i <= zero_edge; ++i, edge *= 1.1) {
    result[zero_edge + i] = edge;
    result[zero_edge - i] = -edge;
  }
  return result;
}();
static_assert(edges.back() < 1e20 && edges.back() * 1.1 >= 1e20);

/// Maps the bits of a `T` to its slot with one look-up, one addition and two shifts.
///
/// The sign, the exponent and four bits of the mantissa name a cell. A cell's ends differ by 1/16
/// at most and neighbouring edges by 1/10, so it holds one edge at most. Its entry is an offset
/// that replaces the cell's bits by its first slot, and carries into them from that edge on.
template <typename T>
class SlotTable {
 public:
  static const SlotTable& instance() {
    static const SlotTable table;
    return table;
  }

  std::size_t operator()(T value) const {
    const auto bits = std::bit_cast<Bits>(value);
    return static_cast<Bits>(bits + offsets_[bits >> shift]) >> shift;
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  static constexpr int shift = std::numeric_limits<T>::digits - 1 - 4;
  static constexpr Bits cell_size = Bits{1} << shift;
  static constexpr Bits sign_bit = Bits{1} << (8 * sizeof(T) - 1);
  static constexpr std::size_t cells_per_sign = sign_bit >> shift;

  /// The bits of the least magnitude that lies beyond a sign's slot. Buckets are closed on the
  /// left, which is the inner end of a positive one and the outer end of a negative one.
  static Bits end_of(std::size_t slot, bool negative) {
    if (slot == 0) return 1;
    if (slot == slots_per_sign - 1) return sign_bit;
    if (slot == slots_per_sign - 2) return std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
    const double edge = edges[zero_edge + slot];
    const T nearest = static_cast<T>(edge);
    const bool beyond = negative ? nearest > edge : nearest >= edge;
    return std::bit_cast<Bits>(nearest) + (beyond ? 0 : 1);
  }

  SlotTable() {
    for (std::size_t sign = 0; sign < 2; ++sign) {
      std::size_t slot = 0;
      for (std::size_t cell = 0; cell < cells_per_sign; ++cell) {
        const Bits start = static_cast<Bits>(cell) << shift;
        while (end_of(slot, sign == 1) <= start) ++slot;
        const Bits to_edge = end_of(slot, sign == 1) - start;
        const Bits carry = to_edge < cell_size ? cell_size - to_edge : 0;
        const std::size_t index = sign * cells_per_sign + cell;
        offsets_[index] =
            (static_cast<Bits>(sign * slots_per_sign + slot - index) << shift) + carry;
      }
    }
  }

  std::array<Bits, 2 * cells_per_sign> offsets_;
};

constexpr std::size_t bucket_of_slot(std::size_t slot) {
  if (slot == 0) return zero_edge + 1;
  return slot < slots_per_sign ? zero_edge + slot : zero_edge + 1 - (slot - slots_per_sign);
}

}  // namespace

const std::array<double, edge_count>& histogram_edges() { return edges; }

std::size_t bucket_of(float value) { return bucket_of_slot(SlotTable<float>::instance()(value)); }

std::size_t bucket_of(double value) { return bucket_of_slot(SlotTable<double>::instance()(value)); }

template <typename T>
void BucketCounter::count(std::span<const T> values) {
  const SlotTable<T>& table = SlotTable<T>::instance();
  std::size_t i = 0;
  constexpr std::size_t line = cache_line_bytes / sizeof(T);
  for (; i + line <= values.size(); i += line) {
    // Counting is the slower half of a histogram, so memory is fetched during it.
    prefetch(&values[i], 2 * prefetch_bytes);
#pragma GCC unroll 16
    for (std::size_t j = 0; j < line; ++j) ++counts_[j % copies][table(values[i + j])];
  }
  for (; i < values.size(); ++i) ++counts_[0][table(values[i])];
}

template void BucketCounter::count(std::span<const float>);
template void BucketCounter::count(std::span<const double>);

void BucketCounter::add_to(Bins& bins, std::uint64_t repeats) const {
  for (const std::size_t first : {std::size_t{0}, slots_per_sign}) {
    for (std::size_t slot = first; slot < first + slots_per_sign - 1; ++slot) {
      std::uint64_t total = 0;
      for (const auto& copy : counts_) total += copy[slot];
      bins.counts[bucket_of_slot(slot)] += total * repeats;
    }
  }
}

}  // namespace rankmeter::detail
