// Threads that make a transport's blocking calls, and may still be in one when Python exits.
//
// Such a call takes the GIL back in a destructor of torch's. Before Python 3.14 a finalising
// interpreter ends the thread there by unwinding, which calls `std::terminate` before any guard of
// interpreter.hpp is reached.
#pragma once

#include "bindings.hpp"

namespace rankmeter::python {

/// Calls `function` on a new thread. Unlike `threading`, this also works in an `atexit` handler.
void start_thread(nb::handle function);

/// Marks the calling thread as one of these, for a scope.
class InLinkCall {
 public:
  InLinkCall();
  InLinkCall(const InLinkCall&) = delete;
  InLinkCall& operator=(const InLinkCall&) = delete;
  ~InLinkCall();
};

/// At exit. From now on a marked thread that Python ends sleeps, and does not abort the process.
void shelter_link_threads();

}  // namespace rankmeter::python
