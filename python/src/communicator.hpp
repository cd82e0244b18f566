#pragma once

#include <memory>

#include "bindings.hpp"
#include "rankmeter/logger.hpp"

namespace rankmeter::python {

/// A communicator over a `rankmeter._transport.link.Link`, or null for None. Needs the GIL.
std::shared_ptr<Communicator> to_communicator(nb::handle link);

}  // namespace rankmeter::python
