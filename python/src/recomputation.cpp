#include "recomputation.hpp"

#include <dlfcn.h>

namespace rankmeter::python {
namespace {

PyObject* stack_reader = nullptr;  // The reference is never dropped.

}  // namespace

void skip_recomputation(nb::handle is_on_stack) {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return;
  stack_reader = is_on_stack.inc_ref().ptr();
  // Through Python the same call costs more than a write.
  current_backward_pass = reinterpret_cast<decltype(current_backward_pass)>(
      dlsym(library, "_ZN5torch8autograd25get_current_graph_task_idEv"));
}

bool is_recomputation_on_stack() { return nb::handle(stack_reader)().is(Py_True); }

}  // namespace rankmeter::python
