#pragma once

#include "../bindings.hpp"

namespace rankmeter::python {

/// Adds what `rankmeter doctor` asks of the runtime.
void bind_checkup(nb::module_& module);

}  // namespace rankmeter::python
