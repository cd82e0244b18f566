#include "method.hpp"

#include <structmember.h>

#include <array>

namespace rankmeter::python {
namespace {

struct Method {
  PyObject header;
  vectorcallfunc call;
  PyObject* function;
  Shortcut shortcut;
  PyObject* weak_references;  // As to a function. torch.compile takes one.
};

Method& method_of(PyObject* self) { return *reinterpret_cast<Method*>(self); }

PyObject* call(PyObject* self, PyObject* const* arguments, std::size_t count, PyObject* keywords) {
  const Method& method = method_of(self);
  if (method.shortcut(arguments, static_cast<std::size_t>(PyVectorcall_NARGS(count)), keywords)) {
    Py_RETURN_NONE;
  }
  return PyObject_Vectorcall(method.function, arguments, count, keywords);
}

/// The interpreter passes this by when it calls the method at once.
PyObject* bind(PyObject* self, PyObject* object, PyObject* type) {
  return PyFunction_Type.tp_descr_get(method_of(self).function, object, type);
}

/// Even `__class__` is the function's, so that `isinstance` takes this for one.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  return PyObject_GetAttr(method_of(self).function, name);
}

void destroy(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_ClearWeakRefs(self);
  Py_DECREF(method_of(self).function);
  type->tp_free(self);
  Py_DECREF(type);
}

PyTypeObject* make_type() {
  static std::array<PyMemberDef, 3> members{{
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Method, call), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(Method, weak_references), READONLY, nullptr},
  }};
  static std::array<PyType_Slot, 6> slots{{
      {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
      {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
      {Py_tp_descr_get, reinterpret_cast<void*>(bind)},
      {Py_tp_getattro, reinterpret_cast<void*>(get_attribute)},
      {Py_tp_members, members.data()},
  }};
  static PyType_Spec spec{"rankmeter._core.method", sizeof(Method), 0,
                          Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                              Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                          slots.data()};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw nb::python_error();
  return reinterpret_cast<PyTypeObject*>(type);
}

}  // namespace

nb::object with_shortcut(nb::handle function, Shortcut shortcut) {
  static PyTypeObject* const type = make_type();
  nb::object self = nb::steal(PyType_GenericAlloc(type, 0));
  if (!self.is_valid()) throw nb::python_error();
  Method& method = method_of(self.ptr());
  method.call = call;
  method.function = function.inc_ref().ptr();
  method.shortcut = shortcut;
  return self;
}

}  // namespace rankmeter::python
