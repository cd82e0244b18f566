// Exceptions as C sees them, and the checks of what C cannot type.
#pragma once

#include <cstdint>
#include <exception>

#include "rankmeter/rankmeter.h"

namespace rankmeter::detail::c {

/// Keeps the message for `rankmeter_error_message`.
rankmeter_status_t status_of(const std::exception& error) noexcept;

/// All that rankmeter throws is a `std::exception`. A thread's cancellation is none, and must pass.
template <typename Call>
rankmeter_status_t guarded(const Call& call) {
  try {
    call();
    return RANKMETER_OK;
  } catch (const std::exception& error) {
    return status_of(error);
  }
}

// These throw `std::invalid_argument`. `name` is the argument's.

[[noreturn]] void refuse_null(const char* name);
[[noreturn]] void refuse_constant(const char* name, std::int32_t value);

template <typename T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) refuse_null(name);
  return pointer;
}

/// C's constants have the values of the enumerators, which end with `last`.
template <auto last>
decltype(last) to_enum(std::int32_t value, const char* name) {
  if (value < 0 || value > static_cast<std::int32_t>(last)) refuse_constant(name, value);
  return static_cast<decltype(last)>(value);
}

}  // namespace rankmeter::detail::c
