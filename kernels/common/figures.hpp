// What one pass finds in a floating tensor, and what each meter of a write of many tensors gets of
// that. Kernels and host code share these functions, so that both paths mean the same. C++17.
#pragma once

#include <cstdint>

#include "kernels/common/moments.hpp"

namespace rankmeter::detail {

struct Figures {
  double squares = 0;  // These four are of the finite elements.
  double count = 0;
  double min = infinity;
  double max = -infinity;
  double nans = 0;
  double positive_infs = 0;
  double negative_infs = 0;
  std::uint32_t hashes = 0;  // The sum of the elements' `hash_of`, if it was asked for.
};

RANKMETER_HOST_DEVICE inline void merge(Figures& into, const Figures& other) {
  into.squares += other.squares;
  into.count += other.count;
  into.min = other.min < into.min ? other.min : into.min;
  into.max = other.max > into.max ? other.max : into.max;
  into.nans += other.nans;
  into.positive_infs += other.positive_infs;
  into.negative_infs += other.negative_infs;
  into.hashes += other.hashes;
}

/// Adds one element, but for its hash.
RANKMETER_HOST_DEVICE inline void add(Figures& figures, double value) {
  if (value == infinity) {
    ++figures.positive_infs;
  } else if (value == -infinity) {
    ++figures.negative_infs;
  } else if (value < infinity) {
    merge(figures, {value * value, 1, value, value});
  } else {
    ++figures.nans;
  }
}

/// Of that many copies of the elements.
RANKMETER_HOST_DEVICE inline Figures repeated(Figures figures, std::int64_t repeats) {
  const auto times = static_cast<double>(repeats);
  figures.squares *= times;
  figures.count *= times;
  figures.nans *= times;
  figures.positive_infs *= times;
  figures.negative_infs *= times;
  figures.hashes *= static_cast<std::uint32_t>(repeats);
  return figures;
}

/// Σx² of all elements, as arithmetic gives it: NaN with any NaN, and else Inf with any Inf.
RANKMETER_HOST_DEVICE inline double squares_of_all(const Figures& figures) {
  if (figures.nans > 0) return static_cast<double>(NAN);
  return figures.positive_infs + figures.negative_infs > 0 ? infinity : figures.squares;
}

inline constexpr std::uint32_t first_hash_factor = 0x7FEB352DU;
inline constexpr std::uint32_t second_hash_factor = 0x846CA68BU;

/// Of the bits of an element of up to 32. It is one to one, so a change of one element always
/// changes the sum; not linear, so opposite changes do not cancel; and 0 for 0.
RANKMETER_HOST_DEVICE constexpr std::uint32_t hash_of(std::uint32_t bits) {
  bits = (bits ^ (bits >> 16U)) * first_hash_factor;
  bits = (bits ^ (bits >> 15U)) * second_hash_factor;
  return bits ^ (bits >> 16U);
}

/// Of a float64's two halves.
RANKMETER_HOST_DEVICE constexpr std::uint32_t hash_of(std::uint32_t low, std::uint32_t high) {
  return hash_of(low ^ hash_of(high));
}

/// A whole number that a float32 holds exactly.
RANKMETER_HOST_DEVICE inline double checksum_of(const Figures& figures) {
  return hash_of(figures.hashes) >> 8U;
}

/// How one tensor counts. `TensorWrite` and `TensorWrites` say what these mean.
struct Counting {
  double weight = 1;
  bool figures = true;
  bool masks = false;
  bool overflows_expected = false;
};

/// What some tensors give to the meters of a whole write.
struct Total {
  Moments moments{};
  bool not_finite = false;
};

RANKMETER_HOST_DEVICE inline void merge(Total& into, const Total& other) {
  merge(into.moments, other.moments, Squares::about_zero);
  into.not_finite = into.not_finite || other.not_finite;
}

/// What one tensor gives to each meter. Σx is left at 0.
struct Shares {
  Moments meter{};
  Moments masked{};
  Total total{};
};

/// Whether a meter that gets this is written to at all.
RANKMETER_HOST_DEVICE inline bool is_something(const Moments& share) {
  return share.values.count > 0 || has_nonfinite(share.values);
}

/// With a scale that is not positive and finite, only what is not finite counts.
RANKMETER_HOST_DEVICE inline Shares shares_of(const Figures& found, const Counting& counting,
                                              double scale) {
  const double infs = found.positive_infs + (counting.masks ? 0 : found.negative_infs);
  Shares shares;
  shares.total.not_finite = found.nans + infs > 0;
  if (shares.total.not_finite && counting.overflows_expected) return shares;
  if (found.count > 0 && is_usable(scale)) {
    Moments& finite = shares.total.moments;
    finite = {{0, found.count, 0, 0, found.min, found.max}, found.count, found.squares};
    if (scale != 1) {
      finite.values.min /= scale;
      finite.values.max /= scale;
      finite.squares = finite.squares / scale / scale;
    }
    finite = scaled(finite, counting.weight);
    if (counting.figures) shares.meter = finite;
  }
  shares.meter.values.nan_count = found.nans;
  shares.meter.values.inf_count = infs;
  if (counting.masks) shares.masked.values.inf_count = found.negative_infs;
  return shares;
}

/// What the meter of the total gets. The finite rest of a bad write would look like a small norm,
/// so such a write counts as one NaN.
RANKMETER_HOST_DEVICE inline Moments share_of(const Total& total, bool overflows_expected) {
  if (!total.not_finite) return total.moments;
  return overflows_expected ? Moments{} : Moments{{0, 0, 1, 0, infinity, -infinity}};
}

}  // namespace rankmeter::detail
