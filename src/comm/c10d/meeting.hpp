#pragma once

#include <string>

#include "comm/c10d/place.hpp"
#include "rankmeter/options.hpp"

namespace rankmeter::detail::store {

/// Collective. Returns a name that is the same on all ranks and was never used before, and leaves
/// no key. After `timeout` it throws a `TransportError` that names the rank it waits for.
std::string meet(const Place& place, Store& store, Seconds timeout);

}  // namespace rankmeter::detail::store
