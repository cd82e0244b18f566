// How numbers are handed over.
#pragma once

#include "rankmeter/detail/language.hpp"
#ifdef RANKMETER_DETAIL_LANGUAGE_FITS

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>

#include "rankmeter/types.hpp"

struct __half;         // NOLINT(bugprone-reserved-identifier): CUDA's name
struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier): CUDA's name
struct __nv_fp8_e4m3;  // NOLINT(bugprone-reserved-identifier): CUDA's name
struct __nv_fp8_e5m2;  // NOLINT(bugprone-reserved-identifier): CUDA's name

// With it Clang warns of a view that outlives a temporary. GCC has no such attribute.
#if __has_cpp_attribute(clang::lifetimebound)
#define RANKMETER_DETAIL_LIFETIME_BOUND [[clang::lifetimebound]]
#else
#define RANKMETER_DETAIL_LIFETIME_BOUND
#endif

namespace rankmeter {

/// Elements in host or device memory, which the view does not own. A call captures them, in stream
/// order on a device, so the caller may overwrite or free them as soon as it returns.
struct View {
  static constexpr int max_dims = 8;

  const void* data = nullptr;
  DType dtype = DType::float32;
  bool on_device = false;
  Stream stream = nullptr;  ///< Where the elements are produced, and read.
  int dims = 0;             ///< With none, the view is one element.
  std::array<std::int64_t, max_dims> shape{};
  std::array<std::int64_t, max_dims> strides{};  ///< In elements; may be zero or negative.
  std::shared_ptr<const void> owner{};           ///< Optional: keeps a temporary alive.
  /// Optional: the CUDA device that holds the elements. It is trusted, and saves a query of `data`.
  std::optional<int> device{};
  /// Optional: the memory that `data` lies in, which `with_shape` checks. `host_view` of a range
  /// sets it. A view of a pointer has none, since the pointer may lead into a larger tensor.
  std::optional<std::span<const std::byte>> bounds{};

  /// The number of elements.
  [[nodiscard]] std::int64_t size() const {
    std::int64_t elements = 1;
    for (std::size_t i = 0; i < static_cast<std::size_t>(dims); ++i) elements *= shape[i];
    return elements;
  }

  /// The same memory in another shape, row-major unless strides are given. Past `max_dims`,
  /// dimensions that are contiguous with each other are joined. A shape that reaches beyond
  /// `bounds` throws `std::invalid_argument`.
  [[nodiscard]] View with_shape(std::span<const std::int64_t> new_shape,
                                std::span<const std::int64_t> new_strides = {}) const;
  [[nodiscard]] View with_shape(std::initializer_list<std::int64_t> new_shape,
                                std::initializer_list<std::int64_t> new_strides = {}) const {
    return with_shape(std::span(new_shape), std::span(new_strides));
  }
};

namespace detail {

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<T, __half>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return DType::bfloat16;
  } else if constexpr (std::is_same_v<T, __nv_fp8_e4m3>) {
    return DType::float8_e4m3fn;
  } else if constexpr (std::is_same_v<T, __nv_fp8_e5m2>) {
    return DType::float8_e5m2;
  } else if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else {
    static_assert(std::is_integral_v<T> && sizeof(T) <= 8, "rankmeter cannot read this type");
    constexpr DType narrowest = std::is_signed_v<T> ? DType::int8 : DType::uint8;
    return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(sizeof(T)));
  }
}

/// Specialised with a `static View view(const T&)` for types such as `at::Tensor`.
template <typename T>
struct ViewAdapter;

}  // namespace detail

/// `count` contiguous elements in host memory. It cannot tell that a pointer is a device's.
inline View host_view(const void* data, DType dtype, std::size_t count) {
  return {.data = data,
          .dtype = dtype,
          .dims = 1,
          .shape = {static_cast<std::int64_t>(count)},
          .strides = {1}};
}
template <typename T>
View host_view(const T* data, std::size_t count) {
  return host_view(data, detail::dtype_of<T>(), count);
}

namespace detail {
template <typename T>
View bounded_view(const T* data, std::size_t count) {
  View view = host_view(data, count);
  view.bounds = std::as_bytes(std::span(data, count));
  return view;
}
}  // namespace detail

/// All of a range, which must outlive the view. A temporary lasts for the call that it is given to,
/// so a view of one that is kept in a variable dangles. Clang warns of that, though not behind a
/// `with_shape`.
template <std::ranges::contiguous_range Range>
View host_view(const Range& values RANKMETER_DETAIL_LIFETIME_BOUND) {
  return detail::bounded_view(std::ranges::data(values), std::ranges::size(values));
}
/// The elements of a `std::span` and its like outlive it.
template <std::ranges::contiguous_range Range>
  requires std::ranges::borrowed_range<Range>
View host_view(const Range& values) {
  return detail::bounded_view(std::ranges::data(values), std::ranges::size(values));
}

/// `count` contiguous elements in device memory, which `stream` produces.
inline View device_view(const void* data, DType dtype, std::size_t count, Stream stream) {
  View view = host_view(data, dtype, count);
  view.on_device = true;
  view.stream = stream;
  return view;
}
template <typename T>
View device_view(const T* data, std::size_t count, Stream stream) {
  return device_view(data, detail::dtype_of<T>(), count, stream);
}

/// An argument that is a number, a view, a tensor, or nothing. It is made implicitly.
class Value {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  template <typename T>
    requires std::is_arithmetic_v<T>
  Value(T number) : number_(static_cast<double>(number)) {}
  Value(View view) : view_(std::move(view)) {}
  template <typename T>
    requires requires(const T& tensor) { detail::ViewAdapter<T>::view(tensor); }
  Value(const T& tensor) : view_(detail::ViewAdapter<T>::view(tensor)) {}
  Value(std::nullopt_t /*nothing*/) {}
  template <typename T>
  Value(const std::optional<T>& value) : Value(value ? Value(*value) : Value(std::nullopt)) {}
  // NOLINTEND(google-explicit-constructor)

  /// Null unless the value is of that sort.
  [[nodiscard]] const double* number() const { return number_ ? &*number_ : nullptr; }
  [[nodiscard]] const View* view() const { return view_ ? &*view_ : nullptr; }

 private:
  std::optional<double> number_;
  std::optional<View> view_;
};

}  // namespace rankmeter

#endif
