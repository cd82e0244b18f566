#pragma once

#include "../bindings.hpp"

namespace rankmeter::python {

/// Finds the C++ object in a Python object's `_native`, and remembers the last that it found, since
/// to read an attribute takes a tenth of a write. Needs the GIL. It lives for good.
class NativeHalves {
 public:
  void expect(nb::handle type) {
    type_ = reinterpret_cast<PyTypeObject*>(type.ptr());
    attribute_ = PyUnicode_InternFromString("_native");
  }

  /// Null if it has none of the expected type. It sets no error.
  void* of(PyObject* owner) noexcept {
    if (last_ != nullptr && last_owner_->wr_object == owner) return last_;
    const nb::object native = nb::steal(PyObject_GetAttr(owner, attribute_));
    const bool found =
        native.is_valid() && Py_IS_TYPE(native.ptr(), type_) && nb::inst_ready(native);
    PyObject* const weak = found ? PyWeakref_NewRef(owner, nullptr) : nullptr;
    if (weak == nullptr) {
      PyErr_Clear();
      return nullptr;
    }
    Py_XDECREF(last_owner_);
    last_owner_ = reinterpret_cast<PyWeakReference*>(weak);
    return last_ = nb::inst_ptr<void>(native);
  }

  /// Call it whenever one of the C++ objects is made or destroyed: an owner's may have changed.
  void forget() noexcept { last_ = nullptr; }

 private:
  PyTypeObject* type_ = nullptr;
  PyObject* attribute_ = nullptr;
  PyWeakReference* last_owner_ =
      nullptr;  // Weak, so that a logger still closes when it is dropped.
  void* last_ = nullptr;
};

}  // namespace rankmeter::python
