#include "summaries/histograms.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/kernels.hpp"

namespace rankmeter::detail {
namespace {

Binned with_figures(const Summary& summary, double sum_squares) {
  return {.histogram = {.count = static_cast<std::int64_t>(summary.count),
                        .min = summary.min,
                        .max = summary.max,
                        .sum = summary.sum,
                        .sum_squares = sum_squares},
          .nan_count = static_cast<std::int64_t>(summary.nan_count),
          .inf_count = static_cast<std::int64_t>(summary.inf_count)};
}

void join_bins(Histogram& histogram, std::optional<std::int64_t> max_bins) {
  if (!max_bins || std::ssize(histogram.counts) <= *max_bins) return;
  const std::size_t width = histogram.counts.size() / static_cast<std::size_t>(*max_bins);
  std::vector<double> edges;
  std::vector<std::int64_t> counts;
  for (std::size_t i = 0; i < histogram.counts.size(); ++i) {
    if (i % width == 0) {
      edges.push_back(histogram.edges[i]);
      counts.push_back(0);
    }
    counts.back() += histogram.counts[i];
  }
  edges.push_back(histogram.edges.back());
  histogram.edges = std::move(edges);
  histogram.counts = std::move(counts);
}

/// Takes the empty bins off both ends, but leaves one bin.
void trim(Histogram& histogram) {
  auto& counts = histogram.counts;
  while (counts.size() > 1 && counts.back() == 0) {
    counts.pop_back();
    histogram.edges.pop_back();
  }
  const auto is_occupied = [](std::int64_t count) { return count > 0; };
  const auto empty = std::find_if(counts.begin(), counts.end() - 1, is_occupied) - counts.begin();
  counts.erase(counts.begin(), counts.begin() + empty);
  histogram.edges.erase(histogram.edges.begin(), histogram.edges.begin() + empty);
}

void add_finite(const View& view, int dim, std::int64_t offset, std::vector<double>& values) {
  if (dim == view.dims) {
    const double value = load(view.data, view.dtype, offset);
    if (std::isfinite(value)) values.push_back(value);
    return;
  }
  const auto index = static_cast<std::size_t>(dim);
  for (std::int64_t i = 0; i < view.shape[index]; ++i) {
    add_finite(view, dim + 1, offset + i * view.strides[index], values);
  }
}

}  // namespace

std::vector<double> Binning::edges_for_kernels() const {
  std::vector<double> open = edges;
  if (!open.empty()) open.back() = std::nextafter(open.back(), infinity);
  return open;
}

Binned to_binned(const Bins& bins, const Binning& binning) {
  Binned binned = with_figures(bins.summary, bins.sum_squares);
  Histogram& histogram = binned.histogram;
  const bool is_default = binning.edges.empty();
  const auto edges = is_default ? histogram_edges() : std::span<const double>(binning.edges);
  histogram.edges.assign(edges.begin(), edges.end());
  histogram.counts.assign(bins.counts.begin() + 1, bins.counts.end() - 1);
  join_bins(histogram, binning.max_bins);
  // Nobody chose the default edges, so a value beyond them gets a bin, although torch gives none.
  if (is_default && bins.counts.front() > 0) {
    histogram.edges.insert(histogram.edges.begin(), histogram.min);
    histogram.counts.insert(histogram.counts.begin(),
                            static_cast<std::int64_t>(bins.counts.front()));
  }
  if (is_default && bins.counts.back() > 0) {
    histogram.edges.push_back(std::nextafter(histogram.max, std::numeric_limits<double>::max()));
    histogram.counts.push_back(static_cast<std::int64_t>(bins.counts.back()));
  }
  trim(histogram);
  return binned;
}

Binned to_binned(const View& values, const Binning& binning) {
  if (!binning.rule) {
    Bins bins = empty_bins(binning.edges.size());
    bin(values, bins, binning.edges_for_kernels());
    return to_binned(bins, binning);
  }
  std::vector<double> finite;
  finite.reserve(static_cast<std::size_t>(values.size()));
  add_finite(values, 0, 0, finite);
  double sum_squares = 0;
  for (const double value : finite) sum_squares += value * value;
  Binned binned = with_figures(summarize(values), sum_squares);
  if (finite.empty()) return binned;
  binning.rule(finite, binned.histogram);
  join_bins(binned.histogram, binning.max_bins);
  trim(binned.histogram);
  return binned;
}

}  // namespace rankmeter::detail
