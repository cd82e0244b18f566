
#include "../bindings.hpp"
#include "../options.hpp"
#include "bound_logger.hpp"
#include "runtime/per_meter_logging.hpp"
#include "sinks/open_sinks.hpp"

namespace rankmeter::python {

void bind_per_meter_logging(nb::module_& module) {
  using detail::Access;
  using detail::PerMeterLogging;
  const auto any = nb::arg().none();
  const auto open = [](const nb::dict& keywords, nb::handle link,
                       std::optional<int> selected_device, nb::handle allocator_memory) {
    detail::Backends backends = detail::default_backends();
    // Its callers have no `resume_step` to give.
    backends.open_sinks = [](const Options& options, auto diagnostics) {
      return detail::open_sinks(options, std::move(diagnostics), {.warn_of_reuse = false});
    };
    return new BoundLogger(keywords, link, selected_device, allocator_memory, PerMeterLogging::open,
                           std::move(backends));
  };
  module.def("open_per_meter", open, nb::arg(), any, any, nb::arg(), nb::rv_policy::take_ownership)
      .def(
          "flush_meter",
          [](const BoundMeter& meter, nb::handle step, nb::handle stream) {
            return end_step(std::bind_front(&PerMeterLogging::flush, meter.meter), step, stream);
          },
          nb::arg(), any, any)
      .def(
          "flush_histograms",
          [](BoundLogger& bound, nb::handle step, nb::handle stream) {
            return end_step(
                std::bind_front(&PerMeterLogging::flush_histograms, std::ref(bound.logger())), step,
                stream);
          },
          nb::arg(), any, any)
      .def("reopen_sinks",
           [](BoundLogger& bound, const nb::dict& keywords) {
             const Options options = to_options(keywords);
             const WithoutGil released;
             PerMeterLogging::reopen_sinks(bound.logger(), options);
           })
      .def(
          "drain",
          [](BoundLogger& bound, double timeout) {
            Access::drain(bound.logger(), Seconds(timeout));
          },
          nb::call_guard<WithoutGil>());
}

}  // namespace rankmeter::python
