#include "base/terminate.hpp"

#include <dlfcn.h>

namespace rankmeter::detail {

std::terminate_handler set_shared_terminate(std::terminate_handler handler) {
  void* library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  const auto set =
      reinterpret_cast<decltype(&std::set_terminate)>(dlsym(library, "_ZSt13set_terminatePFvvE"));
  return set != nullptr ? set(handler) : nullptr;
}

}  // namespace rankmeter::detail
