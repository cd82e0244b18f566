// Histograms with the bins of torch's `add_histogram`.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "kernels/common/bins.hpp"
#include "rankmeter/sink.hpp"
#include "rankmeter/view.hpp"

namespace rankmeter::detail {

/// How values are sorted into bins.
struct Binning {
  /// Sets a histogram's edges and counts from its finite values, of which there are some.
  using Rule = std::function<void(std::span<const double>, Histogram&)>;

  std::vector<double> edges{};  ///< Finite and ascending. With none, they are TensorBoard's.
  Rule rule{};                  ///< If set, it takes their place.
  std::optional<std::int64_t> max_bins{};  ///< Neighbours are joined to about that many.

  /// `edges` for `bin` and the devices. As in NumPy, the last bin holds its right edge too.
  [[nodiscard]] std::vector<double> edges_for_kernels() const;
};

/// A histogram that has yet to get its name, step and time. Its `count` may be 0.
struct Binned {
  Histogram histogram{};
  std::int64_t nan_count = 0;
  std::int64_t inf_count = 0;
};

/// From what a kernel has counted on `edges_for_kernels`.
Binned to_binned(const Bins& bins, const Binning& binning);
/// From values in host memory.
Binned to_binned(const View& values, const Binning& binning);

}  // namespace rankmeter::detail
