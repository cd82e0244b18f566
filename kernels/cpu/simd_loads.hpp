// Loading vectors of any dtype. Highway includes it once for each instruction set, after highway.h.
#if defined(RANKMETER_SIMD_LOADS) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKMETER_SIMD_LOADS
#undef RANKMETER_SIMD_LOADS
#else
#define RANKMETER_SIMD_LOADS
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/cpu/elements.hpp"

HWY_BEFORE_NAMESPACE();
namespace rankmeter::detail::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The lanes in which elements of `T` are compared. Sums are always in `Doubles`.
template <typename T>
using Lanes = hn::ScalableTag<std::conditional_t<fits_float32<T>, float, double>>;
using Floats = hn::ScalableTag<float>;
using Doubles = hn::ScalableTag<double>;

template <typename Stored>
HWY_INLINE hn::Vec<Floats> load_half_precision(const void* from) {
  const hn::Rebind<Stored, Floats> stored;
  return hn::PromoteTo(Floats(), hn::LoadU(stored, static_cast<const Stored*>(from)));
}

template <typename T>
HWY_INLINE hn::Vec<Lanes<T>> load(const T* from) {
  const Lanes<T> lanes;
  if constexpr (std::is_floating_point_v<T>) {
    return hn::LoadU(lanes, from);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return load_half_precision<hwy::bfloat16_t>(from);
  } else if constexpr (std::is_same_v<T, Float16>) {
    const auto values = load_half_precision<hwy::float16_t>(from);
    if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) return values;
    // Where Highway converts in software, it reads NaN and Inf as numbers from 65,536 up.
    const auto special = hn::Or(values, hn::Set(lanes, std::numeric_limits<float>::infinity()));
    return hn::IfThenElse(hn::Ge(hn::Abs(values), hn::Set(lanes, 65536.0F)), special, values);
  } else if constexpr (std::is_same_v<T, Boolean>) {
    return hn::Min(load(reinterpret_cast<const std::uint8_t*>(from)), hn::Set(lanes, 1.0F));
  } else {
    const hn::RebindToSigned<Floats> integers;
    return hn::ConvertTo(lanes, hn::PromoteTo(integers, hn::LoadU(hn::Rebind<T, Floats>(), from)));
  }
}

/// Two vectors' worth of elements, in any order.
template <typename T>
HWY_INLINE void load_pair(const T* from, hn::Vec<Lanes<T>>& a, hn::Vec<Lanes<T>>& b) {
  if constexpr (std::is_same_v<T, BFloat16> && HWY_TARGET != HWY_SCALAR) {
    // A bfloat16 is the upper half of a float32: a shift and a mask need no shuffle.
    const hn::RebindToUnsigned<Floats> words;
    const hn::Repartition<std::underlying_type_t<T>, Floats> halves;
    const auto pairs =
        hn::BitCast(words, hn::LoadU(halves, reinterpret_cast<const std::uint16_t*>(from)));
    a = hn::BitCast(Floats(), hn::ShiftLeft<16>(pairs));
    b = hn::BitCast(Floats(), hn::And(pairs, hn::Set(words, 0xFFFF0000U)));
  } else {
    a = load(from);
    b = load(from + hn::Lanes(Lanes<T>()));
  }
}

}  // namespace rankmeter::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
