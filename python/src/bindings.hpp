// The parts of the extension `rankmeter._core`.
#pragma once

#include <nanobind/nanobind.h>

namespace rankmeter {
class Logger;
}  // namespace rankmeter

namespace rankmeter::python {

namespace nb = nanobind;

/// Preset, Progress, ProgressUpdate and GpuMemory.
void bind_progress(nb::module_& module);
/// What flushes yield and sinks receive, and the exceptions.
void bind_results(nb::module_& module);
/// Meter and Timer.
void bind_meter(nb::module_& module);
/// Logger and Flush.
void bind_logger(nb::module_& module);
/// What rankmeter/compat/_per_meter.py calls.
void bind_per_meter_logging(nb::module_& module);
/// ModelWatch and sum_of_squares.
void bind_watch(nb::module_& module);

/// The runtime's logger in a `_core.Logger`.
Logger& logger_of(nb::handle native);

}  // namespace rankmeter::python
