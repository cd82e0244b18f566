#pragma once

#include <memory>

#include "comm/mailbox.hpp"
#include "comm/mpi/channel.hpp"

namespace rankmeter::detail::mpi {

/// A mailbox over point-to-point messages. The channel is ready.
std::shared_ptr<Mailbox> open_mailbox(std::shared_ptr<Channel> channel);

}  // namespace rankmeter::detail::mpi
