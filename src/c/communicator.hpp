#pragma once

#include <functional>
#include <memory>

#include "rankmeter/logger.hpp"
#include "rankmeter/rankmeter.h"

/// It makes the communicator only in `rankmeter_open`, which can tell of an error. So the libraries
/// that offer one need nothing of this folder but this header.
struct rankmeter_communicator_t {
  std::function<std::shared_ptr<rankmeter::Communicator>(rankmeter::Seconds timeout)> make;
};

namespace rankmeter::detail::c {

/// Null if there is no memory. A logger without a communicator refuses a job of several ranks.
template <typename Make>
rankmeter_communicator_t* communicator_from(Make make) noexcept {
  static_assert(sizeof make <= sizeof(void*), "or std::function would allocate, and could throw");
  return new (std::nothrow) rankmeter_communicator_t{make};
}

}  // namespace rankmeter::detail::c
