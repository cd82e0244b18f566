#pragma once

#include <memory>

#include "comm/c10d/place.hpp"
#include "comm/mailbox.hpp"

namespace rankmeter::detail::store {

/// A mailbox in the store. It connects at its first call.
std::shared_ptr<Mailbox> open_mailbox(Place place);

}  // namespace rankmeter::detail::store
