#include "base/diagnostics.hpp"

#include <cxxabi.h>

namespace rankmeter::detail {

void Diagnostics::warn_once(std::string_view key, std::string_view message) {
  {
    const Lock lock(mutex_);
    if (!warned_.emplace(key).second) return;
  }
  warn(message);
}

void Diagnostics::forget(std::string_view key) {
  const Lock lock(mutex_);
  if (const auto found = warned_.find(key); found != warned_.end()) warned_.erase(found);
}

std::optional<std::string> failure_of(const std::function<void()>& call) {
  try {
    call();
    return std::nullopt;
  } catch (const std::exception& error) {
    return error.what();
#ifdef __GLIBCXX__
  } catch (const abi::__forced_unwind&) {
    throw;  // Python ends a thread this way when it is finalising.
#endif
  } catch (...) {
    return "an exception of unknown type";
  }
}

}  // namespace rankmeter::detail
