// Threads that may still be in a call when Python exits: the program's daemon threads, and ours.
//
// Before Python 3.14 a finalising interpreter ends such a thread by unwinding it. The guards of
// interpreter.hpp stop that where we call Python ourselves. But the GIL is also taken back in a
// destructor of torch's, in nanobind's conversions, and in a finaliser that any allocation may run.
#pragma once

#include "bindings.hpp"

namespace rankmeter::python {

/// Calls `function` on a new thread. Unlike `threading`, this also works in an `atexit` handler.
void start_thread(nb::handle function);

/// At exit. From now on a thread that Python ends sleeps, and does not crash the process. Threads
/// that Python does not know, such as NCCL's watchdog, can still abort it.
void shelter_daemon_threads();

}  // namespace rankmeter::python
