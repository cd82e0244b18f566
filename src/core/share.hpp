#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "core/deadline.hpp"
#include "core/diagnostics.hpp"
#include "core/window.hpp"

namespace rankmeter::detail {

/// Who is late when an all-reduce is.
inline constexpr std::string_view nccl_and_peers = "NCCL or the other ranks";

/// Waits for a device's result. Throws `std::runtime_error` if it fails or is late.
template <typename T>
T await(Pending<T>& pending, const Patience& patience, std::string_view who = "the GPU") {
  if (!patience.wait([&](auto slice) { return pending.wait(slice); })) {
    throw std::runtime_error(patience.lateness(who));
  }
  return pending.take();
}

/// What one rank wrote in a window, with the host's and the device's parts merged.
class Share {
 public:
  /// Waits for the device. If that fails, it sets `window.device_lost` and keeps the host's part.
  Share(Window& window, const Patience& patience, Diagnostics& diagnostics);

  /// The rows that were written, by ascending slot.
  [[nodiscard]] const std::vector<SlotRow>& rows() const { return window_.rows; }
  [[nodiscard]] const std::map<Key, Bins>& histograms() const { return histograms_; }

  /// An empty row for a slot that was not written, or is -1.
  [[nodiscard]] const Row& row(Slot slot) const;
  [[nodiscard]] std::optional<std::int64_t> first_bad_step(Slot slot) const;
  /// Appends this rank's share of those rows to an all-reduce.
  void pack(std::span<const WireEntry> entries, int rank, Reduction& into) const;

 private:
  void collect_device(const Patience& patience);

  Window& window_;
  std::vector<const Row*> by_slot_;
  std::map<Key, Bins> histograms_;
};

}  // namespace rankmeter::detail
