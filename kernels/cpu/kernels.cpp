#include "kernels/cpu/kernels.hpp"

#include <algorithm>
#include <memory>

#include "kernels/cpu/buckets.hpp"
#include "kernels/cpu/elements.hpp"
#include "kernels/cpu/runs.hpp"
#include "kernels/cpu/simd.hpp"

namespace rankmeter::detail {
namespace {

/// Up to this size a histogram is counted in place: a `BucketCounter` costs more to clear and read.
constexpr std::int64_t max_counted_in_place = 1024;
/// The statistics and the counts take turns on pieces that stay in the L1 cache.
constexpr std::size_t piece_size = 1024;

Summary repeated(Summary summary, std::int64_t repeats) {
  const auto times = static_cast<double>(repeats);
  summary.sum *= times;
  summary.count *= times;
  summary.nan_count *= times;
  summary.inf_count *= times;
  return summary;
}

/// Not inlined, so that a single element does not pay for this stack frame.
[[gnu::noinline]] Summary summarize_many(const View& values) {
  Runs runs(values);
  Summary summary;
  for (Run run = runs.next(); run.size > 0; run = runs.next()) simd::summarize(run, summary);
  return repeated(summary, runs.repeats());
}

/// Adds the statistics to `bins`, and hands `count` the values as spans of float or double.
template <typename Count>
void scan(Runs& runs, Bins& bins, const Count& count) {
  Summary summary;
  double sum_squares = 0;
  std::array<float, piece_size> widened;
  for (Run run = runs.next(); run.size > 0; run = runs.next()) {
    for (std::size_t i = 0; i < run.size; i += piece_size) {
      Run piece{static_cast<const std::byte*>(run.data) + i * size_of(run.dtype), run.dtype,
                std::min(piece_size, run.size - i)};
      if (size_of(piece.dtype) < sizeof(float)) {
        simd::widen(piece, widened.data());
        piece = {widened.data(), DType::float32, piece.size};
      }
      simd::summarize_with_squares(piece, summary, sum_squares);
      if (piece.dtype == DType::float32) {
        count(std::span(static_cast<const float*>(piece.data), piece.size));
      } else {
        count(std::span(static_cast<const double*>(piece.data), piece.size));
      }
    }
  }
  merge(bins.summary, repeated(summary, runs.repeats()));
  bins.sum_squares += sum_squares * static_cast<double>(runs.repeats());
}

}  // namespace

Summary summarize(const View& values) {
  const std::int64_t size = values.size();
  if (size == 1) return summary_of(load(values.data, values.dtype, 0));
  return size > 0 ? summarize_many(values) : Summary{};
}

void bin(const View& values, Bins& bins) {
  const std::int64_t size = values.size();
  if (size <= 0) return;
  Runs runs(values);
  const auto repeats = static_cast<std::uint64_t>(runs.repeats());
  if (size <= max_counted_in_place) {
    scan(runs, bins, [&](auto piece) {
      for (const auto value : piece) {
        if (std::isfinite(value)) bins.counts[bucket_of(value)] += repeats;
      }
    });
  } else {
    const auto counter = std::make_unique<BucketCounter>();
    scan(runs, bins, [&](auto piece) { counter->count(piece); });
    counter->add_to(bins, repeats);
  }
}

double load(const void* data, DType dtype, std::int64_t offset) {
  return visit(dtype, [&]<typename T>(T) { return element<T>(data, offset); });
}

}  // namespace rankmeter::detail
