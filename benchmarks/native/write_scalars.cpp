// The TensorBoard sink alone, without the logger or its queue.
#include <string>

#include "delivery/built_in_sink.hpp"
#include "sinks/console/terminal.hpp"
#include "sinks/open_sinks.hpp"

/// Opens an event file in `dir`, writes `step + i` as meter `i` at each step, and closes it.
extern "C" void write_scalars(const char* dir, int steps, int meters) {
  using namespace rankmeter;
  const auto shared = std::make_shared<Report>();
  Report& report = *shared;
  std::vector<Reading*> readings(static_cast<std::size_t>(meters));
  for (std::size_t i = 0; i < readings.size(); ++i) {
    readings[i] = &(report.meters["train/meter_" + std::to_string(i)] = {.count = 1});
  }
  const auto diagnostics = std::make_shared<detail::Diagnostics>(
      [](std::string_view message) { detail::print_warning("0", message); });
  const auto sink = std::dynamic_pointer_cast<detail::BuiltInSink>(
      detail::open_sinks({.dir = dir, .jsonl = false, .console = false}, diagnostics).at(0));
  for (report.step = 1; report.step <= steps; ++report.step) {
    auto value = static_cast<double>(report.step);
    for (Reading* reading : readings) reading->value = value++;
    sink->on_stored({.own = shared, .joined = shared});
  }
  sink->flush();  // Once, as its queue would: all this takes less than one batch's 0.25 s.
}
