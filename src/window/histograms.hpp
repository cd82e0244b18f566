// Histograms, from the flush to the sink.
//
// If ranks give different edges, only the counts on the primary's edges are kept, with a warning.
#pragma once

#include <span>

#include "comm/communicator.hpp"
#include "kernels/common/bins.hpp"
#include "meters/name_key.hpp"
#include "rankmeter/sink.hpp"

namespace rankmeter::detail {

void merge(Bins& into, const Bins& other);

/// Appends a histogram's share of an all-reduce. Only the summary crosses unless `reduce`.
void pack(const Bins& bins, bool reduce, Reduction& into);
/// The inverse, on the result; it advances the two spans. `bins` holds this rank's share.
void unpack(std::span<const double>& sums, std::span<const double>& maxima, bool reduce,
            Bins& bins);

/// `bins` holds at least one finite value.
Histogram to_histogram(const NameKey& key, const Bins& bins, double time);

}  // namespace rankmeter::detail
