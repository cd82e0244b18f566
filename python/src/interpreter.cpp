#include "interpreter.hpp"

#include <unistd.h>

#include <atomic>
#include <string>
#include <utility>

namespace rankmeter::python {
namespace {

std::atomic<bool> shut = false;

/// Runs C calls that may ask for the GIL, and stops the thread there if Python unwinds it. Inlined
/// into a destructor, the guard might never run.
template <typename Calls>
[[gnu::noinline]] void or_sleep(const Calls& calls) {
  struct Guard {
    bool returned = false;
    ~Guard() {
      while (!returned) pause();
    }
  } guard;
  calls();
  guard.returned = true;
}

/// Keeps one thread state for the life of a thread of ours. Making one for each call would lose
/// `threading.local` values, and takes a lock that a fork could carry into the child.
class ThreadState {
 public:
  ThreadState() : ours_(PyGILState_GetThisThreadState() == nullptr) {
    if (!ours_) return;
    or_sleep([] { PyGILState_Ensure(); });
    state_ = PyEval_SaveThread();
  }
  ThreadState(const ThreadState&) = delete;
  ThreadState& operator=(const ThreadState&) = delete;
  ~ThreadState() {
    if (!ours_ || shut) return;
    or_sleep([this] {
      PyEval_RestoreThread(state_);
      PyGILState_Release(PyGILState_UNLOCKED);
    });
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

WithoutGil::WithoutGil() : state_(PyEval_SaveThread()) {}

WithoutGil::~WithoutGil() {
  or_sleep([this] { PyEval_RestoreThread(state_); });
}

WithGil::WithGil() {
  if (shut) throw std::runtime_error("Python is exiting");
  thread_local const ThreadState kept;
  or_sleep([this] { state_ = PyGILState_Ensure(); });
}

WithGil::~WithGil() { PyGILState_Release(state_); }

SharedObject share(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (shut) return;
            // Not `WithGil`: this may run while the thread's own storage is being destroyed.
            or_sleep([held] {
              const PyGILState_STATE state = PyGILState_Ensure();
              Py_DECREF(held);
              PyGILState_Release(state);
            });
          }};
}

nb::object invoke(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = nullptr;
  or_sleep([&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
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
  if (scope.error_ || shut) return scope.error_.has_value();
  const WithGil gil;
  int status = 0;
  or_sleep([&] { status = PyErr_CheckSignals(); });
  if (status != 0) scope.error_.emplace();
  return status != 0;
}

void Interruption::rethrow() const {
  if (error_) throw nb::python_error(*error_);
}

}  // namespace rankmeter::python
