// A method in Python whose commonest calls never enter the interpreter. Its frame alone would cost
// half as much as a whole write.
#pragma once

#include <cstddef>

#include "../bindings.hpp"

namespace rankmeter::python {

/// Is given a call as by vectorcall, with `self` first, and says whether it has done it. If not, it
/// has changed nothing and set no error.
using Shortcut = bool (*)(PyObject* const* arguments, std::size_t count,
                          PyObject* keywords) noexcept;

/// What a class holds in place of `function`. `object.method(...)` tries the shortcut, and then
/// calls `function`. All else sees only `function`: `inspect`, `mock` and pickles. But from Python
/// 3.12 on, a line that has read `Class.method` before gets this, which passes for the function.
nb::object with_shortcut(nb::handle function, Shortcut shortcut);

}  // namespace rankmeter::python
