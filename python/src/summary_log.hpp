#pragma once

#include "bindings.hpp"

namespace rankmeter::python {

/// SummaryLog, the native half of rankmeter/compat/tensorboard.py.
void bind_summary_log(nb::module_& module);

}  // namespace rankmeter::python
