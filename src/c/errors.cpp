#include "c/errors.hpp"

#include <fmt/format.h>

#include <array>
#include <stdexcept>

#include "base/text.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter::detail::c {
namespace {

/// Exit handlers may fail after a thread's variables have been destroyed, so it has no destructor.
thread_local std::array<char, 4096> message{};

template <typename Error>
bool is(const std::exception& error) {
  return dynamic_cast<const Error*>(&error) != nullptr;
}

}  // namespace

rankmeter_status_t status_of(const std::exception& error) noexcept {
  const std::string_view text = shortened(error.what(), message.size() - 1);
  message[text.copy(message.data(), text.size())] = '\0';
  if (is<NonFiniteError>(error)) return RANKMETER_NONFINITE;
  if (is<TimeoutError>(error)) return RANKMETER_TIMEOUT;
  return is<std::logic_error>(error) ? RANKMETER_MISUSE : RANKMETER_FAILURE;
}

void refuse_null(const char* name) { throw std::invalid_argument(fmt::format("{} is null", name)); }

void refuse_constant(const char* name, std::int32_t value) {
  throw std::invalid_argument(
      fmt::format("{} is {}, which is none of its constants in rankmeter.h", name, value));
}

}  // namespace rankmeter::detail::c

const char* rankmeter_error_message(void) { return rankmeter::detail::c::message.data(); }
