// Functions from a shared library that may be absent.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace rankmeter::detail::cuda {

/// Sets `function` to the library's symbol of that name, or throws `std::runtime_error`.
template <typename Function>
void bind(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr) throw std::runtime_error(std::string(name) + " was not found");
}

}  // namespace rankmeter::detail::cuda
