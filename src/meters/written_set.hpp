#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace rankmeter::detail {

inline constexpr std::size_t max_meters = 100'000;

/// The slots or tracks that were written in a window, so that a flush need not visit the others.
/// Thread-safe, and it takes no lock.
///
/// A writer inserts while it holds the lock of what it writes, and a flush takes the numbers before
/// it takes those locks. So a write that finds its number still here is sure to be seen.
class WrittenSet {
 public:
  void insert(std::int32_t number) {
    assert(number >= 0 && static_cast<std::size_t>(number) < max_meters);
    const auto place = static_cast<std::size_t>(number);
    std::atomic<std::uint64_t>& word = words_[place / bits];
    const std::uint64_t bit = std::uint64_t{1} << (place % bits);
    if ((word.load(std::memory_order_relaxed) & bit) == 0) word.fetch_or(bit);
  }

  /// Removes those from `first` to before `end`, and returns them in ascending order.
  std::vector<std::int32_t> take(std::int32_t first, std::int32_t end) {
    std::vector<std::int32_t> taken;
    for (std::int32_t start = first - first % bits; start < end; start += bits) {
      std::atomic<std::uint64_t>& word = words_[static_cast<std::size_t>(start / bits)];
      if (word.load(std::memory_order_relaxed) == 0) continue;
      const std::uint64_t range = lowest(end - start) & ~lowest(first - start);
      for (std::uint64_t set = word.fetch_and(~range) & range; set != 0; set &= set - 1) {
        taken.push_back(start + std::countr_zero(set));
      }
    }
    return taken;
  }

 private:
  static constexpr int bits = 64;

  static constexpr std::uint64_t lowest(int count) {
    return count >= bits ? ~std::uint64_t{0} : (std::uint64_t{1} << std::max(count, 0)) - 1;
  }

  std::array<std::atomic<std::uint64_t>, (max_meters + bits - 1) / bits> words_{};
};

}  // namespace rankmeter::detail
