#include <fmt/format.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "../bindings.hpp"
#include "bound_logger.hpp"

namespace rankmeter::python {
namespace {

using detail::Access;
using namespace nb::literals;

/// Waits in slices, between which Python's signal handlers run.
Report result(const Flush& flush, nb::handle timeout) {
  using Clock = std::chrono::steady_clock;
  constexpr Seconds slice(0.1);
  const Seconds limit = timeout.is_none() ? Seconds::max() : to_seconds(timeout, "timeout");
  if (!(limit > slice)) return without_gil([&] { return flush.result(limit); });
  const Clock::time_point start = Clock::now();
  for (Seconds left = limit; left.count() > 0; left = limit - (Clock::now() - start)) {
    try {
      return without_gil([&] { return flush.result(std::min(left, slice)); });
    } catch (const TimeoutError&) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
  }
  throw TimeoutError(fmt::format("the report did not come within {} s", limit.count()));
}

/// The function gives a number, None, or the message of an input that is missing.
detail::Formula to_formula(nb::handle function) {
  return [function = share(function)](const std::shared_ptr<const Report>& report) {
    const WithGil gil;
    const nb::object result = invoke(function.get(), nb::make_tuple(report));
    if (nb::isinstance<nb::str>(result)) throw detail::MissingMeter(nb::str(result).c_str());
    return nb::cast<std::optional<double>>(result);
  };
}

}  // namespace

Logger& logger_of(nb::handle native) { return nb::cast<BoundLogger&>(native).logger(); }

void bind_logger(nb::module_& module) {
  nb::class_<Flush>(module, "Flush", nb::is_final(),
                    "A flush whose report may not have arrived yet. Dropping it cancels nothing.")
      .def("done", &Flush::done, "Whether the report has arrived. It is local and does not wait.")
      .def("result", &result, "timeout"_a.none() = nb::none(),
           "Waits for the report. It is local, and Ctrl-C interrupts it.\n\n"
           "If a rank is lost, a partial report arrives after the logger's timeout. If the\n"
           "`timeout` given here passes first, the call raises TimeoutError.");

  const auto any = nb::arg().none();
  const nb::call_guard<WithoutGil> waits;
  nb::class_<BoundLogger> logger(module, "Logger", nb::is_final());
  logger
      .def(nb::init<const nb::dict&, nb::handle, std::optional<int>, nb::handle>(), nb::arg(), any,
           any, nb::arg())
      .def_prop_ro("rank", [](BoundLogger& self) { return self.logger().rank(); })
      .def_prop_ro("world_size", [](BoundLogger& self) { return self.logger().world_size(); })
      .def("meter", &BoundLogger::meter, any, any, any, any, any)
      .def("owns", &BoundLogger::owns)
      .def("write", &BoundLogger::write, any, any, any)
      .def("write_all", &BoundLogger::write_all, nb::arg(), any)
      .def("write_each", &BoundLogger::write_each, any, any, any)
      .def("histogram", &BoundLogger::histogram, any, any, any, nb::arg(), any)
      .def(
          "histograms_due",
          [](BoundLogger& self, nb::handle step) {
            return without_gil(
                std::bind_front(&Logger::histograms_due, &self.logger(), to_step(step)));
          },
          any)
      .def(
          "derive",
          [](BoundLogger& self, nb::handle name, nb::handle function) {
            const std::string_view text = to_name(name);
            detail::Formula formula = to_formula(function);
            const WithoutGil released;
            Access::derive(self.logger(), text, std::move(formula));
          },
          any, nb::arg())
      .def("scalar", &BoundLogger::on_primary<&Logger::scalar>, any, any, any)
      .def("image", &BoundLogger::on_primary<&Logger::image>, any, any, any)
      .def(
          "text",
          [](BoundLogger& self, nb::handle name, nb::handle text, nb::handle step) {
            without_gil(std::bind_front(&Logger::text, &self.logger(), to_name(name),
                                        to_text(text, "text"), to_step(step)));
          },
          any, any, any)
      .def(
          "hparams",
          [](BoundLogger& self, const HParams& values) { self.logger().hparams(values); }, waits)
      .def(
          "note",
          [](BoundLogger& self, nb::handle text) {
            if (!PyUnicode_Check(text.ptr())) wrong_type("a note", "a str", text);
            // A file's name may hold anything.
            const auto utf8 = nb::steal<nb::bytes>(
                PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace"));
            if (!utf8.is_valid()) throw nb::python_error();
            self.logger().note({utf8.c_str(), utf8.size()});
          },
          any)
      .def("timer", &BoundLogger::timer, any, any)
      .def(
          "progress",
          [](BoundLogger& self, const ProgressUpdate& update) { self.logger().progress(update); },
          waits)
      .def(
          "watch_pauses",
          [](BoundLogger& self, bool watched) { Access::watch_pauses(self.logger(), watched); },
          waits)
      .def(
          "reserve_each_step",
          [](BoundLogger& self, int meters) { Access::reserve_each_step(self.logger(), meters); },
          waits)
      .def("step", &BoundLogger::end<&Logger::step>, any, any)
      .def("flush", &BoundLogger::end<&Logger::flush>, any, any)
      .def(
          "health", [](BoundLogger& self) { return self.logger().health(); }, waits)
      .def(
          "close",
          [](BoundLogger& self, nb::handle stream) {
            const std::optional<Stream> queue = to_stream(stream);
            interruptibly([&] { Access::close(self.logger(), queue, Interruption::check); });
          },
          any)
      .def(
          "leave", [](BoundLogger& self, bool failed) { Access::leave(self.logger(), failed); },
          waits)
      .def("device", [](BoundLogger& self) { return Access::device(self.logger()); });
  bind_quick_writes(module, logger);
}

}  // namespace rankmeter::python
