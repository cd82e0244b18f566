// A tensor's statistics with weights and squares, and how two of them merge. C++17.
//
// Only sums about zero add up over ranks, so a rank converts to those once, for the all-reduce. The
// error then does not grow with the number of writes.
#pragma once

#include <cstdint>

#include "kernels/common/summary.hpp"

namespace rankmeter::detail {

/// Which sum of squares is kept.
enum class Squares : std::uint8_t {
  none,
  about_zero,  ///< Σw·x²
  /// Σw·(x − mean)². Taking it from Σw·x² would cancel the digits of a deviation that is small
  /// beside the mean.
  about_mean,
};

/// Of the finite elements whose weight is not 0.
struct Moments {
  Summary values{};    // Its `sum` is Σw·x. Its counts and extremes know no weights.
  double weight = 0;   // Σw
  double squares = 0;  // See `Squares`.
};

RANKMETER_HOST_DEVICE inline bool is_usable(double weight) {
  return weight > 0 && weight < infinity;
}

/// What an element counts as. One whose weight is negative or not finite is a non-finite value.
RANKMETER_HOST_DEVICE inline Moments moments_of(double value, double weight, Squares squares) {
  if (weight == 0) return {};
  if (!is_usable(weight)) {
    const Summary alone = summary_of(weight);
    return {alone.count > 0 ? Summary{0, 0, 1, 0, infinity, -infinity} : alone};
  }
  Summary values = summary_of(value);
  const double finite = values.sum;
  values.sum *= weight;
  return {values, weight * values.count, squares == Squares::about_zero ? values.sum * finite : 0};
}

/// The same elements with their weights times a usable factor.
RANKMETER_HOST_DEVICE inline Moments scaled(Moments moments, double factor) {
  moments.values.sum *= factor;
  moments.weight *= factor;
  moments.squares *= factor;
  return moments;
}

RANKMETER_HOST_DEVICE inline void merge(Moments& into, const Moments& other, Squares squares) {
  if (squares == Squares::about_mean && into.weight > 0 && other.weight > 0) {
    const double apart = other.values.sum / other.weight - into.values.sum / into.weight;
    into.squares += apart * apart * (other.weight / (into.weight + other.weight) * into.weight);
  }
  if (squares != Squares::none) into.squares += other.squares;
  into.weight += other.weight;
  merge(into.values, other.values);
}

}  // namespace rankmeter::detail
