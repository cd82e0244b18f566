#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "arguments.hpp"
#include "interpreter.hpp"
#include "meter.hpp"
#include "recomputation.hpp"

namespace rankmeter::python {
namespace {

using namespace nb::literals;

/// `Meter.write` with nanobind's handling of arguments and exceptions.
PyObject* general_write = nullptr;
PyObject* weight_keyword = nullptr;

bool write_numbers(const Meter& meter, PyObject* value, PyObject* weight) {
  const std::optional<double> number = quick_number(value);
  if (!number) return false;
  const std::optional<double> times = weight == nullptr ? 1 : quick_number(weight);
  if (!times) return false;
  meter.write(*number, *times);
  return true;
}

/// `Meter.write` as a plain method descriptor, which the interpreter calls directly. That halves
/// the cost of writing a number. Anything else, and any error, goes to `general_write`.
PyObject* write(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  if (nb::inst_ready(self) && nb::inst_ptr<BoundMeter>(self)->write_quickly(
                                  arguments, static_cast<std::size_t>(count), keywords)) {
    Py_RETURN_NONE;
  }
  const nb::object method = nb::steal(PyMethod_New(general_write, self));
  if (!method.is_valid()) return nullptr;
  return PyObject_Vectorcall(method.ptr(), arguments, static_cast<std::size_t>(count), keywords);
}

PyMethodDef write_definition = {
    "write", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(write)),
    METH_FASTCALL | METH_KEYWORDS,
    "write($self, /, value, weight=1)\n--\n\n"
    "Adds a number, or each element of an array or tensor, to the window with that weight.\n\n"
    "The value is captured now, on torch's current stream if it is on a GPU. The weight may be\n"
    "a tensor of one element, or an array that broadcasts to the values' shape, such as a mask.\n"
    "None, an empty tensor and elements of weight 0 are ignored."};

}  // namespace

void BoundMeter::write(nb::handle value, nb::handle weight) const {
  if (is_recomputing() || write_numbers(meter, value.ptr(), weight.ptr())) return;
  const Argument values(value, {meter.name(), meter.reduce(), members});
  const Argument times = read_weight(weight, meter.name(), value);
  std::optional<WithoutGil> released;
  if (values.may_take_long() || times.may_take_long()) released.emplace();
  meter.write(values.value(), times.value());
}

bool BoundMeter::write_quickly(PyObject* const* arguments, std::size_t count,
                               PyObject* keywords) const noexcept try {
  const bool usual = keywords == nullptr ? count == 1 || count == 2
                                         : count == 1 && PyTuple_GET_SIZE(keywords) == 1 &&
                                               PyTuple_GET_ITEM(keywords, 0) == weight_keyword;
  if (!usual || is_in_backward_pass()) return false;
  return write_numbers(meter, arguments[0],
                       count == 2 || keywords != nullptr ? arguments[1] : nullptr);
} catch (const std::exception&) {
  return false;  // Misuse has changed nothing.
}

BoundTimer::~BoundTimer() {
  if (!on_stream) return;
  const WithoutGil released;
  const Timer ending = std::move(timer);
}

void BoundTimer::stop() {
  Timer ending = std::move(timer);  // Under the GIL, so that only one thread gets it.
  std::optional<WithoutGil> released;
  if (std::exchange(on_stream, false)) released.emplace();
  ending.stop();
}

void bind_meter(nb::module_& module) {
  nb::class_<BoundMeter> meter(
      module, "Meter", nb::is_final(), nb::is_weak_referenceable(),
      "A cheap handle to one named meter. Its calls are local and thread-safe, and never wait.");
  meter.def("write", &BoundMeter::write, "value"_a.none(), "weight"_a.none() = 1)
      .def(
          "reset", [](const BoundMeter& self) { self.meter.reset(); }, nb::call_guard<WithoutGil>(),
          "Forgets this rank's values in the window, but not that any was non-finite.")
      .def_prop_ro(
          "name", [](const BoundMeter& self) { return self.meter.name(); },
          "The name that it was made with.")
      .def_prop_ro(
          "kind",
          [](const BoundMeter& self) {
            return kind_words.at(static_cast<std::size_t>(self.meter.kind()));
          },
          "How the values of a window become one number.")
      .def_prop_ro(
          "reduce", [](const BoundMeter& self) { return self.meter.reduce(); },
          "If False, it does nothing on other ranks than the primary.")
      .def_prop_ro(
          "each_step", [](const BoundMeter& self) { return self.meter.each_step(); },
          "Whether its curve has a point for each step.")
      .def_prop_ro(
          "spike", [](const BoundMeter& self) { return self.meter.spike(); },
          "The robust deviations that make a spike, if it looks for any.")
      .def("__repr__", [](nb::handle self) {
        const Meter& own = nb::cast<const BoundMeter&>(self).meter;
        const char* more = own.each_step() ? ", each_step=True" : "";
        return nb::str("Meter({0.name!r}, kind={0.kind!r}, reduce={0.reduce}{1})")
            .format(self, nb::str(own.spike() ? ", spike={0.spike:g}" : more).format(self));
      });
  general_write = nb::getattr(meter, "write").release().ptr();
  weight_keyword = PyUnicode_InternFromString("weight");
  meter.attr("write") =
      nb::steal(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(meter.ptr()), &write_definition));

  nb::class_<BoundTimer>(module, "Timer", nb::is_final(),
                         "A scope that writes its seconds to a meter.")
      .def("stop", &BoundTimer::stop, "Ends the timing before the scope does. Never waits.")
      .def("__enter__",
           [](nb::object self) {
             if (std::exchange(nb::cast<BoundTimer&>(self).entered, true)) {
               throw std::runtime_error("a timer times one block; call log.timer(name) for each");
             }
             return self;
           })
      .def("__exit__", [](BoundTimer& self, const nb::args&) { self.stop(); });
}

}  // namespace rankmeter::python
