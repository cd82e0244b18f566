// Writes by name, without the cost of nanobind's calls.
#include "../shortcut/method.hpp"
#include "bound_logger.hpp"

namespace rankmeter::python {
namespace {

/// `Logger.write` with nanobind's handling of arguments and exceptions.
PyObject* general_write = nullptr;

/// A plain method descriptor, which is as cheap to call as `Meter.write`. After an error of ours,
/// `general_write` meets it again and translates it.
PyObject* write(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  if (count == 3 && nb::inst_ready(self)) {
    try {
      nb::inst_ptr<BoundLogger>(self)->write(arguments[0], arguments[1], arguments[2]);
      Py_RETURN_NONE;
    } catch (nb::python_error& error) {
      error.restore();
      return nullptr;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): misuse changed nothing
    }
  }
  const nb::object method = nb::steal(PyMethod_New(general_write, self));
  if (!method.is_valid()) return nullptr;
  return PyObject_Vectorcall(method.ptr(), arguments, static_cast<std::size_t>(count), nullptr);
}

PyMethodDef write_definition = {"write",
                                reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(write)),
                                METH_FASTCALL, "write($self, name, value, weight, /)\n--\n\n"};

/// The `Shortcut` of `write` in rankmeter/_logger.py, for a number and a meter that exists.
bool write_quickly(PyObject* const* arguments, std::size_t count, PyObject* keywords) noexcept {
  if (count < 3 || !PyUnicode_CheckExact(arguments[1])) return false;
  auto* const logger = static_cast<BoundLogger*>(BoundLogger::native_halves.of(arguments[0]));
  const BoundMeter* meter = logger == nullptr ? nullptr : logger->find_again(arguments[1]);
  return meter != nullptr && meter->write_quickly(arguments + 2, count - 2, keywords);
}

}  // namespace

void bind_quick_writes(nb::module_& module, nb::handle logger) {
  general_write = nb::getattr(logger, "write").release().ptr();
  logger.attr("write") = nb::steal(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(logger.ptr()), &write_definition));
  BoundLogger::native_halves.expect(logger);
  module.def("with_quick_writes",
             [](nb::handle function) { return with_shortcut(function, write_quickly); });
}

}  // namespace rankmeter::python
