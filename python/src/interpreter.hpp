// Entering and leaving the interpreter from any thread, also while it shuts down.
// A thread that asks for the GIL too late never returns: see daemon_threads.hpp.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "bindings.hpp"

namespace rankmeter::python {

/// From now on `WithGil` throws, and shared objects are leaked.
void shut_interpreter();

/// Whether Python has run its `atexit` handlers. Needs no GIL.
bool is_finalising();

/// Releases the GIL for a scope.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

/// Holds the GIL for a scope, on any thread. Throws `std::runtime_error` once Python is exiting.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  PyGILState_STATE state_;
};

/// A reference that any thread may copy or drop, with or without the GIL.
using SharedObject = std::shared_ptr<PyObject>;
SharedObject share(nb::handle object);

/// Needs the GIL. A Python exception becomes a `std::runtime_error` with its type and text.
nb::object invoke(nb::handle function, const nb::tuple& arguments);

/// Keeps a KeyboardInterrupt or SystemExit that `invoke` meets on this thread during a scope. The
/// runtime sees only a failed transport, and would swallow it or raise another error in its place.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  /// Throws it, if there was one.
  void rethrow() const;
  /// Runs the trainer's signal handlers, and says whether one has raised in this thread's scope.
  static bool check();

 private:
  friend nb::object invoke(nb::handle function, const nb::tuple& arguments);

  Interruption* outer_;
  std::optional<nb::python_error> error_;
};

/// Makes a call without the GIL. For calls that may poll a link on this thread, where Python runs
/// the trainer's signal handlers.
template <typename Call>
void interruptibly(const Call& call) {
  Interruption interruption;
  try {
    const WithoutGil released;
    call();
  } catch (const std::exception&) {
    interruption.rethrow();
    throw;
  }
  interruption.rethrow();
}

/// A Python callable that the runtime's threads call. It gets copies of the arguments.
template <typename Result = void>
class Callback {
 public:
  explicit Callback(nb::handle function) : function_(share(function)) {}

  template <typename... Arguments>
  Result operator()(const Arguments&... arguments) const {
    const WithGil gil;
    const nb::object result =
        invoke(function_.get(), nb::make_tuple<nb::rv_policy::copy>(arguments...));
    if constexpr (!std::is_void_v<Result>) {
      if (nb::isinstance<Result>(result)) return nb::cast<Result>(result);
      throw std::runtime_error(std::string("it must return a ") +
                               nb::type_name(nb::type<Result>()).c_str() + ", not " +
                               Py_TYPE(result.ptr())->tp_name);
    }
  }

 private:
  SharedObject function_;
};

}  // namespace rankmeter::python
