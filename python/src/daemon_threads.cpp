#include "daemon_threads.hpp"

#include <pthread.h>
#include <unistd.h>
#include <unwind.h>

#include <atomic>
#include <exception>
#include <memory>
#include <set>

#include "base/process.hpp"
#include "base/terminate.hpp"
#include "interpreter.hpp"

namespace rankmeter::python {
namespace {

/// Never freed, since it is read while the process exits.
std::atomic<const std::set<pthread_t>*> sheltered = nullptr;

void sleep_if_ended() {
  while (is_finalising() && sheltered.load()->contains(pthread_self())) pause();
}

}  // namespace

void start_thread(nb::handle function) {
  detail::start_thread("rankmeter-link", [call = Callback(function)] {
    try {
      call();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): Python is exiting.
    }
  }).detach();
}

void shelter_daemon_threads() {
  auto others = std::make_unique<std::set<pthread_t>>();
  for (PyThreadState* state = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
       state != nullptr; state = PyThreadState_Next(state)) {
    if (state->thread_id != pthread_self()) others->insert(state->thread_id);
  }
  if (others->empty()) return;
  sheltered = others.release();
  detail::before_terminate<sleep_if_ended>();
}

}  // namespace rankmeter::python

// The unwinder asks this routine before it runs any destructor or handler of a frame. The linker's
// `--wrap` sends all the extension's frames here, and gives both names.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
using Personality = _Unwind_Reason_Code(int, _Unwind_Action, _Unwind_Exception_Class,
                                        _Unwind_Exception*, _Unwind_Context*);
Personality __real___gxx_personality_v0;

[[gnu::used]]  // Link-time optimisation sees no caller.
_Unwind_Reason_Code
__wrap___gxx_personality_v0(int version, _Unwind_Action actions, _Unwind_Exception_Class kind,
                            _Unwind_Exception* exception, _Unwind_Context* context) {
  while ((actions & _UA_FORCE_UNWIND) != 0 && rankmeter::python::is_finalising()) pause();
  return __real___gxx_personality_v0(version, actions, kind, exception, context);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
