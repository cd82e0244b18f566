#include "daemon_threads.hpp"

#include <pthread.h>
#include <unistd.h>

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

bool is_finalising() {
#if PY_VERSION_HEX >= 0x030D0000
  return Py_IsFinalizing() != 0;
#else
  return _Py_IsFinalizing() != 0;
#endif
}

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

  // The unwinding ends in a `noexcept` function, or in nanobind's `catch (...)` round a binding.
  detail::before_terminate<sleep_if_ended>();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    sleep_if_ended();
    std::rethrow_exception(thrown);
  });
}

}  // namespace rankmeter::python
