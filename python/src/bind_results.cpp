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
  Record<Alert>(
      module, "Alert",
      "A meter or histogram held a NaN or an Inf in one window.\n\n"
      "All the meters of watched models share one alert, the origin, which says where the NaN\n"
      "began. Its counts are those of the first bad tensor.")
      .field("meter", &Alert::meter, "The meter's name; for an origin, the first that went bad.")
      .field("step", &Alert::step, "The first bad step.")
      .field("rank", &Alert::rank, "The lowest rank that was bad at that step.")
      .field("host", &Alert::host, "That rank's host.")
      .field("nan_count", &Alert::nan_count, "The number of NaNs.")
      .field("inf_count", &Alert::inf_count, "The number of Infs.")
      .field("ranks_affected", &Alert::ranks_affected, "The number of ranks that were bad.")
      .field("world_size", &Alert::world_size, "The number of the logger's ranks.")
      .field("note", &Alert::note, "That rank's `Logger.note` in that step.")
      .field("module", &Alert::module,
             "For an origin: the module or parameter; '' is the model's own code.")
      .field("phase", &Alert::phase,
             "For an origin: 'input', 'forward', 'backward', 'gradient' or 'weight'.")
      .field("followed", &Alert::followed,
             "For an origin: how many more of the model's meters went bad.")
      .field("rank_uncertain", &Alert::rank_uncertain,
             "Whether a collective may have brought it from another rank.")
      .field("global_rank", &Alert::global_rank,
             "That rank's number in the whole job; -1 if it is not known.")
      .def("message", &Alert::message, "The sentence that the console prints.")
      .def("__str__", &Alert::message);

  Record<SlowRank>(module, "SlowRank", "One rank's time in a timer stays above the others'.")
      .field("meter", &SlowRank::meter, "The timer's name.")
      .field("step", &SlowRank::step, "The end of the first slow window.")
      .field("rank", &SlowRank::rank, "The slow rank.")
      .field("host", &SlowRank::host, "That rank's host.")
      .field("seconds", &SlowRank::seconds, "That rank's mean time.")
      .field("ratio", &SlowRank::ratio, "That time, divided by the other ranks' mean.")
      .field("global_rank", &SlowRank::global_rank,
             "That rank's number in the whole job; -1 if it is not known.")
      .def("message", &SlowRank::message, "The sentence that the console prints.")
      .def("__str__", &SlowRank::message);
}

std::vector<Incident> incidents_of(detail::IncidentLimiter::Occurrences occurrences) {
  std::vector<Incident> incidents;
  incidents.reserve(occurrences.size());
  for (auto& occurrence : occurrences) incidents.push_back(std::move(occurrence.incident));
  return incidents;
}

void bind_incidents(nb::module_& module) {
  Record<Incident>(
      module, "Incident",
      "An event other than an alert that someone on call wants to hear of.\n\n"
      "Its kind is 'stall', 'recovered', 'lost', 'rejoined', 'nonfinite', 'slow_rank', 'spike' or\n"
      "'drift'. Later releases may add kinds.")
      .field("kind", &Incident::kind, "What happened, such as 'stall'.")
      .field("step", &Incident::step, "Its step; for a stall, the one that is under way.")
      .field("time", &Incident::time, "In seconds since 1970.")
      .field("ranks", &Incident::ranks, "The ranks to blame, ascending; 16 at most.")
      .field("host", &Incident::host, "The host of the first of those ranks.")
      .field("name", &Incident::name, "The meter, timer or parameter, if there is one.")
      .field("note", &Incident::note, "The first rank's `Logger.note` in that step.")
      .called_field("message", &Incident::message, "A sentence for people. Its words may change.")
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
      .field("kind", &Reading::kind, kind_words, "The meter's kind.")
      .field("value", &Reading::value,
             "The result, as the kind defines it; NaN if no element was finite.")
      .field("count", &Reading::count, "The number of finite elements, unweighted.")
      .field("weight", &Reading::weight, "The total weight of the finite elements.")
      .field("min", &Reading::min, "The lowest finite element.")
      .field("max", &Reading::max, "The highest finite element.")
      .field("nan_count", &Reading::nan_count, "The elements that were left out as NaN.")
      .field("inf_count", &Reading::inf_count, "The elements that were left out as Inf.")
      .field("min_rank", &Reading::min_rank, "The rank whose own value is lowest, or -1.")
      .field("max_rank", &Reading::max_rank, "The rank whose own value is highest, or -1.")
      .field("min_rank_value", &Reading::min_rank_value,
             "The own value of `min_rank`, rounded to float32.")
      .field("max_rank_value", &Reading::max_rank_value,
             "The own value of `max_rank`, rounded to float32.")
      .field("mean", &Reading::mean, "For `std`: the mean about which the values deviate.")
      .field("span", &Reading::span, "The steps of a `norm`, or the seconds of a `rate`.");

  Record<Report>(module, "Report", "One window. Reduced meters read the same on every rank.")
      .field("step", &Report::step, "The step of the flush.")
      .field("time", &Report::time, "The time of the flush, in seconds since 1970.")
      .field("partial", &Report::partial,
             "Whether some rank's values are missing, or from another window.")
      .field("meters", &Report::meters, "The meters that were written, by name.")
      .field("alerts", &Report::alerts, "The window's alerts, earliest first.")
      .long_field("progress", &Report::progress, "This rank's step times, ETA and memory.")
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
      .field("transport", &Health::transport, transport_words, "The transport that is in use.")
      .field("connected", &Health::connected, "False while the other ranks are given up.")
      .field("partial_reports", &Health::partial_reports, "Reports that were marked partial.")
      .field("dropped", &Health::dropped,
             "Lost writes, reports, scalars, histograms, images and texts.")
      .field("sink_errors", &Health::sink_errors,
             "Failed writes, and exceptions from sinks or callbacks.")
      .field("device_errors", &Health::device_errors, "Windows whose device values were lost.")
      .field("conflicts", &Health::conflicts, "Names whose options differ between ranks.")
      .field("overflows", &Health::overflows,
             "Results that were not finite, though their inputs were.");
}

template <typename T>
Record<T> entry(nb::module_& module, const char* name, const char* doc) {
  Record<T> record(module, name, doc);
  record.field("name", &T::name, "The name that it was logged under.")
      .field("step", &T::step, "The step that it was logged at.")
      .field("time", &T::time, "In seconds since 1970.");
  return record;
}

void bind_entries(nb::module_& module) {
  entry<Scalar>(module, "Scalar", "One point of a curve.")
      .field("value", &Scalar::value, "The value, which is finite.");
  entry<Text>(module, "Text", "Markdown, from `Logger.text`.")
      .field("text", &Text::text, "The Markdown.");
  entry<Histogram>(module, "Histogram", "The finite values, on the given edges or TensorBoard's.")
      .field("count", &Histogram::count, "The number of values.")
      .field("min", &Histogram::min, "The lowest value.")
      .field("max", &Histogram::max, "The highest value.")
      .field("sum", &Histogram::sum, "The sum of the values.")
      .field("sum_squares", &Histogram::sum_squares, "The sum of their squares.")
      .long_field("edges", &Histogram::edges, "The edges, which are one more than the bins.")
      .long_field("counts", &Histogram::counts,
                  "The values in each bin, which holds its left edge.");
  entry<Image>(module, "Image", "Pixels in row-major order, channels last.")
      .field("height", &Image::height, "The number of rows.")
      .field("width", &Image::width, "The number of columns.")
      .field("channels", &Image::channels, "1, 3 or 4.")
      .bytes_field("pixels", &Image::pixels, "One byte for each channel of each pixel.");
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
