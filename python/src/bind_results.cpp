#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "base/text.hpp"
#include "bindings.hpp"
#include "delivery/incident_limiter.hpp"
#include "rankmeter/logger.hpp"
#include "record.hpp"
#include "sinks/console/line_writer.hpp"

namespace rankmeter::python {
namespace {

/// The `KeyError` of a report, which `derive` tells from others.
PyObject* missing_meter = nullptr;

void bind_alerts(nb::module_& module) {
  Record<Alert>(module, "Alert", "A meter or histogram held a NaN or an Inf in one window.")
      .field("meter", &Alert::meter)
      .field("step", &Alert::step)
      .field("rank", &Alert::rank)
      .field("host", &Alert::host)
      .field("nan_count", &Alert::nan_count)
      .field("inf_count", &Alert::inf_count)
      .field("ranks_affected", &Alert::ranks_affected)
      .field("world_size", &Alert::world_size)
      .field("note", &Alert::note)
      .field("module", &Alert::module)
      .field("phase", &Alert::phase)
      .field("followed", &Alert::followed)
      .field("rank_uncertain", &Alert::rank_uncertain)
      .field("global_rank", &Alert::global_rank)
      .def("message", &Alert::message)
      .def("__str__", &Alert::message);

  Record<SlowRank>(module, "SlowRank", "One rank's time in a timer stays far above the others'.")
      .field("meter", &SlowRank::meter)
      .field("step", &SlowRank::step)
      .field("rank", &SlowRank::rank)
      .field("host", &SlowRank::host)
      .field("seconds", &SlowRank::seconds)
      .field("ratio", &SlowRank::ratio)
      .field("global_rank", &SlowRank::global_rank)
      .def("message", &SlowRank::message)
      .def("__str__", &SlowRank::message);
}

std::vector<Incident> incidents_of(detail::IncidentLimiter::Occurrences occurrences) {
  std::vector<Incident> incidents;
  incidents.reserve(occurrences.size());
  for (auto& occurrence : occurrences) incidents.push_back(std::move(occurrence.incident));
  return incidents;
}

void bind_incidents(nb::module_& module) {
  Record<Incident>(module, "Incident", "Trouble that someone on call wants to hear of, or its end.")
      .field("kind", &Incident::kind)
      .field("step", &Incident::step)
      .field("time", &Incident::time)
      .field("ranks", &Incident::ranks)
      .field("host", &Incident::host)
      .field("name", &Incident::name)
      .field("note", &Incident::note)
      .field("message", &Incident::message)
      .def("__str__", [](const Incident& self) { return self.message; });

  using detail::IncidentLimiter;
  nb::class_<IncidentLimiter>(module, "IncidentLimiter",
                              "Thins stored incidents out, as the runtime does for people.",
                              nb::is_final())
      .def("__init__",
           [](IncidentLimiter* self) { new (self) IncidentLimiter(detail::rate_for_people); })
      .def("admit",
           [](IncidentLimiter& self, const Incident& incident) {
             return incidents_of(self.admit({incident}, Seconds(incident.time)));
           })
      .def("release", [](IncidentLimiter& self, double time) {
        return incidents_of(self.release(Seconds(time)));
      });

  module.def("print_line", [](int descriptor, const std::string& line) {
    detail::LineWriter::of(descriptor)->write(detail::printable(line) + '\n');
  });
}

void bind_report(nb::module_& module) {
  Record<Reading>(module, "Reading", "One meter in one window, over all ranks.")
      .field("kind", &Reading::kind, kind_words)
      .field("value", &Reading::value)
      .field("count", &Reading::count)
      .field("weight", &Reading::weight)
      .field("min", &Reading::min)
      .field("max", &Reading::max)
      .field("nan_count", &Reading::nan_count)
      .field("inf_count", &Reading::inf_count)
      .field("min_rank", &Reading::min_rank)
      .field("max_rank", &Reading::max_rank)
      .field("min_rank_value", &Reading::min_rank_value)
      .field("max_rank_value", &Reading::max_rank_value)
      .field("mean", &Reading::mean)
      .field("span", &Reading::span);

  Record<Report>(module, "Report", "One window. Reduced meters read the same on every rank.")
      .field("step", &Report::step)
      .field("time", &Report::time)
      .field("partial", &Report::partial)
      .field("meters", &Report::meters)
      .field("alerts", &Report::alerts)
      .long_field("progress", &Report::progress)
      .def("__contains__",
           [](const Report& self, nb::handle name) {
             return self.contains(to_text(name, "a meter's name"));
           })
      .def("__getitem__",
           [](const Report& self, nb::handle name) -> Reading {
             try {
               return self[to_text(name, "a meter's name")];
             } catch (const std::out_of_range& error) {
               PyErr_SetString(missing_meter, error.what());
               throw nb::python_error();
             }
           })
      .def("__iter__", [](nb::handle self) { return nb::iter(self.attr("meters")); });

  Record<Health>(module, "Health", "What this rank has dropped, or seen fail, since the start.")
      .field("transport", &Health::transport, transport_words)
      .field("connected", &Health::connected)
      .field("partial_reports", &Health::partial_reports)
      .field("dropped", &Health::dropped)
      .field("sink_errors", &Health::sink_errors)
      .field("device_errors", &Health::device_errors)
      .field("conflicts", &Health::conflicts)
      .field("overflows", &Health::overflows);
}

template <typename T>
Record<T> entry(nb::module_& module, const char* name, const char* doc) {
  Record<T> record(module, name, doc);
  record.field("name", &T::name).field("step", &T::step).field("time", &T::time);
  return record;
}

void bind_entries(nb::module_& module) {
  entry<Scalar>(module, "Scalar", "One point of a curve.").field("value", &Scalar::value);
  entry<Text>(module, "Text", "Markdown, from `Logger.text`.").field("text", &Text::text);
  entry<Histogram>(module, "Histogram", "The finite values, on the given edges or TensorBoard's.")
      .field("count", &Histogram::count)
      .field("min", &Histogram::min)
      .field("max", &Histogram::max)
      .field("sum", &Histogram::sum)
      .field("sum_squares", &Histogram::sum_squares)
      .long_field("edges", &Histogram::edges)
      .long_field("counts", &Histogram::counts);
  entry<Image>(module, "Image", "Pixels in row-major order, channels last.")
      .field("height", &Image::height)
      .field("width", &Image::width)
      .field("channels", &Image::channels)
      .bytes_field("pixels", &Image::pixels);
}

void translate(const std::exception_ptr& thrown, void* nonfinite_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const NonFiniteError& error) {
    const nb::handle type = static_cast<PyObject*>(nonfinite_type);
    const nb::object raised = type(error.what());
    raised.attr("alerts") = nb::cast(error.alerts(), nb::rv_policy::copy);
    PyErr_SetObject(type.ptr(), raised.ptr());
  } catch (const TimeoutError& error) {
    PyErr_SetString(PyExc_TimeoutError, error.what());
  }
}

}  // namespace

void bind_results(nb::module_& module) {
  bind_alerts(module);
  bind_incidents(module);
  bind_report(module);
  bind_entries(module);

  missing_meter = PyErr_NewException("rankmeter._core.MissingMeterError", PyExc_KeyError, nullptr);
  module.attr("MissingMeterError") = nb::handle(missing_meter);

  PyObject* nonfinite = PyErr_NewExceptionWithDoc(
      "rankmeter.NonFiniteError",
      "Raised on every rank under on_nonfinite='raise'. `alerts` has the earliest first.",
      PyExc_RuntimeError, nullptr);
  module.attr("NonFiniteError") = nb::handle(nonfinite);
  nb::register_exception_translator(translate, nonfinite);
}

}  // namespace rankmeter::python
