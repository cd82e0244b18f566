#pragma once

#include <memory>

#include "bindings.hpp"
#include "rankmeter/logger.hpp"

namespace rankmeter::python {

/// The communicator of a `rankmeter._transport.link.Link` or of `rankmeter.nccl`, or null for None.
/// Needs the GIL.
std::shared_ptr<Communicator> to_communicator(nb::handle link);

void bind_communicators(nb::module_& module);

}  // namespace rankmeter::python
