#include "interpreter.hpp"

#include <atomic>
#include <string>
#include <utility>

namespace rankmeter::python {
namespace {

std::atomic<bool> shut = false;

/// `shut` is never set if we were first imported while the `atexit` handlers ran.
bool is_shut() { return shut || is_finalising(); }

/// Keeps one thread state for the life of a thread of ours. Making one for each call would lose
/// `threading.local` values, and takes a lock that a fork could carry into the child.
class ThreadState {
 public:
  ThreadState() : ours_(PyGILState_GetThisThreadState() == nullptr) {
    if (!ours_) return;
    PyGILState_Ensure();
    state_ = PyEval_SaveThread();
  }
  ThreadState(const ThreadState&) = delete;
  ThreadState& operator=(const ThreadState&) = delete;
  ~ThreadState() {
    if (!ours_ || is_shut()) return;
    PyEval_RestoreThread(state_);
    PyGILState_Release(PyGILState_UNLOCKED);
  }

 private:
  bool ours_;
  PyThreadState* state_ = nullptr;
};

thread_local Interruption* current_interruption = nullptr;

/// Gives "ValueError: its text".
std::string describe(const nb::python_error& error) {
  std::string text = Py_TYPE(error.value().ptr())->tp_name;
  const nb::object message = nb::steal(PyObject_Str(error.value().ptr()));
  const char* utf8 = message.is_valid() ? PyUnicode_AsUTF8(message.ptr()) : nullptr;
  PyErr_Clear();
  if (utf8 != nullptr && *utf8 != '\0') text.append(": ").append(utf8);
  return text;
}

}  // namespace

void shut_interpreter() { shut = true; }

bool is_finalising() {
#if PY_VERSION_HEX >= 0x030D0000
  return Py_IsFinalizing() != 0;
#else
  return _Py_IsFinalizing() != 0;
#endif
}

WithoutGil::WithoutGil() : state_(PyEval_SaveThread()) {}

WithoutGil::~WithoutGil() { PyEval_RestoreThread(state_); }

WithGil::WithGil() {
  if (is_shut()) throw std::runtime_error("Python is exiting");
  thread_local const ThreadState kept;
  state_ = PyGILState_Ensure();
}

WithGil::~WithGil() { PyGILState_Release(state_); }

SharedObject share(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (is_shut()) return;
            // Not `WithGil`: this may run while the thread's own storage is being destroyed.
            const PyGILState_STATE state = PyGILState_Ensure();
            Py_DECREF(held);
            PyGILState_Release(state);
          }};
}

nb::object invoke(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = PyObject_CallObject(function.ptr(), arguments.ptr());
  if (result != nullptr) return nb::steal(result);
  nb::python_error error;
  const std::string text = describe(error);
  if (current_interruption != nullptr && !error.matches(PyExc_Exception)) {
    current_interruption->error_.emplace(std::move(error));
  }
  throw std::runtime_error(text);
}

Interruption::Interruption() : outer_(std::exchange(current_interruption, this)) {}

Interruption::~Interruption() { current_interruption = outer_; }

bool Interruption::check() {
  Interruption& scope = *current_interruption;
  if (scope.error_ || is_shut()) return scope.error_.has_value();
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) scope.error_.emplace();
  return scope.error_.has_value();
}

void Interruption::rethrow() const {
  if (error_) throw nb::python_error(*error_);
}

}  // namespace rankmeter::python
