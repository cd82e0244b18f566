#pragma once

#include "bindings.hpp"

namespace rankmeter::python {

/// Adds `_SocketTree`, an all-reduce over sockets that Python has connected.
void bind_socket_tree(nb::module_& module);

}  // namespace rankmeter::python
