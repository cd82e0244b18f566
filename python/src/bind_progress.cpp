#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "arguments.hpp"
#include "bindings.hpp"
#include "presets/presets.hpp"
#include "rankmeter/preset.hpp"
#include "rankmeter/progress.hpp"
#include "record.hpp"

namespace rankmeter::python {
namespace {

using namespace nb::literals;

/// Calls `visit(name, member)` for each member that a pickle holds. The binding stops compiling
/// when `PresetOptions` gains one that is not listed here.
template <typename Visit>
void for_each_member(Preset& preset, const Visit& visit) {
  auto& [steps_per_epoch, window, losses, batch_size, json, lightning, experiment, monitor,
         maximize] = preset.options;
  visit("name", preset.name);
  visit("steps_per_epoch", steps_per_epoch);
  visit("window", window);
  visit("losses", losses);
  visit("batch_size", batch_size);
  visit("json", json);
  visit("lightning", lightning);
  visit("experiment", experiment);
  visit("monitor", monitor);
  visit("maximize", maximize);
}

nb::dict state_of(Preset& preset) {
  nb::dict state;
  for_each_member(preset, [&](const char* name, const auto& member) { state[name] = member; });
  return state;
}

/// A member that the state lacks keeps its default.
void restore(Preset* self, const nb::dict& state) {
  Preset preset("");
  for_each_member(preset, [&]<typename Member>(const char* name, Member& member) {
    if (state.contains(name)) member = nb::cast<Member>(state[name]);
  });
  new (self) Preset(std::move(preset));
}

/// Release 1.0 pickled these members as a tuple.
void restore_from_tuple(Preset* self, const nb::tuple& values) {
  constexpr std::array names{"name", "steps_per_epoch", "window",     "losses",  "batch_size",
                             "json", "lightning",       "experiment", "monitor", "maximize"};
  if (values.size() != names.size()) throw nb::value_error("the pickle of a Preset is damaged");
  nb::dict state;
  for (std::size_t i = 0; i < names.size(); ++i) state[names[i]] = values[i];
  restore(self, state);
}

void bind_preset(nb::module_& module) {
  const PresetOptions defaults;
  nb::class_<Preset>(module, "Preset",
                     "Another logger's schedule, tags and line shape, with its settings.")
      .def(
          "__init__",
          [](Preset* self, std::string name, nb::handle steps_per_epoch, nb::handle window,
             std::vector<std::string> losses, nb::handle batch_size, bool json, bool lightning,
             std::string experiment, std::string monitor, bool maximize) {
            Preset preset(std::move(name),
                          {to_optional_integer(steps_per_epoch, "steps_per_epoch"),
                           to_optional_integer(window, "window"), std::move(losses),
                           to_optional_integer(batch_size, "batch_size"), json, lightning,
                           std::move(experiment), std::move(monitor), maximize});
            detail::presets::definition_of(preset);  // A mistake is raised where it was made.
            new (self) Preset(std::move(preset));
          },
          "name"_a, nb::kw_only(), "steps_per_epoch"_a = nb::none(), "window"_a = nb::none(),
          "losses"_a = nb::tuple(), "batch_size"_a = nb::none(), "json"_a = defaults.json,
          "lightning"_a = defaults.lightning, "experiment"_a = defaults.experiment,
          "monitor"_a = defaults.monitor, "maximize"_a = defaults.maximize)
      .def("__getstate__", &state_of)
      .def("__setstate__", &restore)
      .def("__setstate__", &restore_from_tuple)
      .def_ro("name", &Preset::name, "'vissl', 'core-pytorch-utils', 'mmf' or 'imaginaire'.")
      .def("__repr__",
           [](const Preset& self) { return nb::str("Preset(name={!r})").format(self.name); });
  nb::implicitly_convertible<nb::str, Preset>();
}

void bind_update(nb::module_& module) {
  nb::class_<ProgressUpdate>(module, "ProgressUpdate", "What only the trainer knows.")
      .def(
          "__init__",
          [](ProgressUpdate* self, nb::handle epoch, std::optional<double> samples,
             nb::handle epoch_step, nb::handle batches, std::optional<bool> paused,
             nb::handle validation_every, nb::handle validation_batches,
             std::optional<double> flops) {
            new (self) ProgressUpdate{to_optional_integer(epoch, "epoch"),
                                      samples,
                                      to_optional_integer(epoch_step, "epoch_step"),
                                      to_optional_integer(batches, "batches"),
                                      paused,
                                      to_optional_integer(validation_every, "validation_every"),
                                      to_optional_integer(validation_batches, "validation_batches"),
                                      flops};
          },
          "epoch"_a = nb::none(), "samples"_a = nb::none(), "epoch_step"_a = nb::none(),
          "batches"_a = nb::none(), "paused"_a = nb::none(), "validation_every"_a = nb::none(),
          "validation_batches"_a = nb::none(), "flops"_a = nb::none());
}

void bind_gpu_memory(nb::module_& module) {
  Record<GpuMemory>(module, "GpuMemory", "An allocator's figures, or the driver's.")
      .field("peak_allocated_bytes", &GpuMemory::peak_allocated_bytes,
             "The most that the allocator has handed out.")
      .field("peak_reserved_bytes", &GpuMemory::peak_reserved_bytes,
             "The most that the allocator has held.")
      .field("reserved_bytes", &GpuMemory::reserved_bytes, "What the allocator holds now.")
      .field("used_bytes", &GpuMemory::used_bytes, "What the driver counts for the whole device.")
      .def(
          "__init__",
          [](GpuMemory* self, nb::handle peak_allocated, nb::handle peak_reserved,
             nb::handle reserved, nb::handle used) {
            new (self) GpuMemory{to_optional_integer(peak_allocated, "peak_allocated_bytes"),
                                 to_optional_integer(peak_reserved, "peak_reserved_bytes"),
                                 to_optional_integer(reserved, "reserved_bytes"),
                                 to_optional_integer(used, "used_bytes")};
          },
          "peak_allocated_bytes"_a = nb::none(), "peak_reserved_bytes"_a = nb::none(),
          "reserved_bytes"_a = nb::none(), "used_bytes"_a = nb::none());
}

}  // namespace

void bind_progress(nb::module_& module) {
  bind_preset(module);
  bind_update(module);
  bind_gpu_memory(module);
  Record<Progress>(module, "Progress",
                   "One rank's figures at the end of a window. What is not known is None.")
      .field("total_steps", &Progress::total_steps, "The run's last step.")
      .field("steps", &Progress::steps, "The number of steps that ended in this window.")
      .field("batches", &Progress::batches, "The batches so far.")
      .field("epoch", &Progress::epoch, "The epoch, as told or counted.")
      .field("epoch_step", &Progress::epoch_step, "The steps done in this epoch.")
      .field("finished_epoch", &Progress::finished_epoch,
             "The latest epoch that this process saw whole.")
      .field("finished_epoch_seconds", &Progress::finished_epoch_seconds,
             "How long that epoch took.")
      .field("elapsed_seconds", &Progress::elapsed_seconds, "The time since the logger was made.")
      .field("paused_seconds", &Progress::paused_seconds,
             "The part of that time that went to validation and other pauses.")
      .field("step_seconds", &Progress::step_seconds, "The mean time of a step in this window.")
      .field("steps_per_second", &Progress::steps_per_second, "The steps a second in this window.")
      .field("samples_per_second", &Progress::samples_per_second,
             "The samples a second in this window.")
      .field("mean_step_seconds", &Progress::mean_step_seconds,
             "The mean time of a step since the logger was made.")
      .field("eta_seconds", &Progress::eta_seconds,
             "The time left at that mean, with the pauses to come.")
      .field("rolling_steps", &Progress::rolling_steps,
             "How many of the latest steps the rolling figures cover.")
      .field("rolling_step_seconds", &Progress::rolling_step_seconds,
             "The mean time of those steps.")
      .field("rolling_eta_seconds", &Progress::rolling_eta_seconds,
             "The time left at the rolling mean.")
      .field("gpu_memory", &Progress::gpu_memory, "This rank's GPU memory.")
      .field("mfu", &Progress::mfu, "Model FLOPs utilisation in this window; 0.4 is 40%.")
      .field("max_gpu_memory_bytes", &Progress::max_gpu_memory_bytes,
             "The most GPU memory that any rank holds.")
      .field("max_gpu_memory_rank", &Progress::max_gpu_memory_rank,
             "The rank that holds the most GPU memory.");
}

}  // namespace rankmeter::python
