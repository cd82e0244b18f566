#include "kernels/cpu/kernels.hpp"

#include <cmath>
#include <memory>

#include "kernels/cpu/buckets.hpp"
#include "kernels/cpu/edge_search.hpp"
#include "kernels/cpu/elements.hpp"
#include "kernels/cpu/pair_counter.hpp"
#include "kernels/cpu/pieces.hpp"
#include "kernels/cpu/runs.hpp"
#include "kernels/cpu/simd.hpp"

namespace rankmeter::detail {
namespace {

/// Up to this size a histogram is counted in place: a `BucketCounter` costs more to clear and read.
constexpr std::int64_t max_counted_in_place = 1024;
/// The statistics and the counts take turns on pieces that stay in the L1 cache.
constexpr std::size_t piece_size = PairCounter::max_piece;

/// Hands `take` each piece, as float32 or float64, with the statistics to add it to.
template <typename Take>
void scan_pieces(Runs& runs, Bins& bins, const Take& take) {
  Moments moments;
  Widener<piece_size> widen;
  for (Run run = runs.next(piece_size); run.size > 0; run = runs.next(piece_size)) {
    take(widen(run), moments);
  }
  moments = repeated(moments, runs.repeats());
  merge(bins.summary, moments.values);
  bins.sum_squares += moments.squares;
}

/// Adds the statistics to `bins`, and hands `count` the values as spans of float or double.
template <typename Count>
void scan(Runs& runs, Bins& bins, const Count& count) {
  scan_pieces(runs, bins, [&](const Run& piece, Moments& moments) {
    with_span(piece, count);
    simd::measure(piece, Squares::about_zero, moments);  // Second, so that it waits for no memory.
  });
}

}  // namespace

void bin(const View& values, Bins& bins, std::span<const double> edges) {
  const std::int64_t size = values.size();
  if (size <= 0) return;
  Runs runs(values);
  const auto repeats = static_cast<std::uint64_t>(runs.repeats());
  if (!edges.empty()) {
    const EdgeSearch search(edges, size);
    scan(runs, bins, [&](auto piece) { search.count(piece, bins.counts, repeats); });
  } else if (size <= max_counted_in_place) {
    scan(runs, bins, [&](auto piece) {
      for (const auto value : piece) {
        if (std::isfinite(value)) bins.counts[bucket_of(value)] += repeats;
      }
    });
  } else {
    const auto counter = std::make_unique<BucketCounter>();
    if (PairCounter::suits(size / runs.repeats())) {
      const auto pairs = std::make_unique<PairCounter>(*counter);
      scan_pieces(runs, bins,
                  [&](const Run& piece, Moments& moments) { pairs->count(piece, moments); });
      pairs->finish();
    } else {
      scan(runs, bins, [&](auto piece) { counter->count(piece); });
    }
    counter->add_to(bins, repeats);
  }
}

double load(const void* data, DType dtype, std::int64_t offset) {
  return visit(dtype, [&]<typename T>(T) { return element<T>(data, offset); });
}

}  // namespace rankmeter::detail
