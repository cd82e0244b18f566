// Threads that may still be in a call when Python exits: the program's daemon threads, and ours.
//
// Up to the early releases of Python 3.13, such a thread is ended by unwinding when it asks for the
// GIL, which any allocation may do through a finaliser. Destructors then free objects without the
// GIL, and a `noexcept` function or a `catch (...)` aborts the process. Here the thread sleeps
// until the process ends, as it does in later Pythons.
#pragma once

#include "bindings.hpp"

namespace rankmeter::python {

/// Calls `function` on a new thread. Unlike `threading`, this also works in an `atexit` handler.
void start_thread(nb::handle function);

/// At exit. Covers the threads that are ended in a destructor of another library, such as torch,
/// and so reach none of our code. Those that Python does not know, such as NCCL's watchdog, can
/// still abort the process, and so can all if we were imported too late for `atexit`.
void shelter_daemon_threads();

}  // namespace rankmeter::python
