// The native half of rankmeter/_logger.py. Every call that can wait releases the GIL, since the
// threads that it waits for may need it.
#include <fmt/format.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "arguments.hpp"
#include "communicator.hpp"
#include "interpreter.hpp"
#include "meter.hpp"
#include "options.hpp"
#include "recomputation.hpp"
#include "runtime/per_meter_logging.hpp"
#include "shortcut/method.hpp"
#include "shortcut/native_halves.hpp"
#include "sinks/open_sinks.hpp"

namespace rankmeter::python {
namespace {

using detail::Access;
using namespace nb::literals;

NativeHalves native_halves;

template <typename Call>
auto without_gil(const Call& call) {
  const WithoutGil released;
  return call();
}

std::string_view to_name(nb::handle name) { return to_text(name, "a name"); }
std::int64_t to_step(nb::handle step) { return to_integer(step, "step"); }

template <typename Call>
std::optional<Flush> end_step(const Call& call, nb::handle step, nb::handle stream) {
  const std::int64_t number = to_step(step);
  const std::optional<Stream> queue = to_stream(stream);
  std::optional<Flush> flush;
  interruptibly([&] { flush = call(number, queue); });
  return flush;
}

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

/// Calls rankmeter/_frames.py.
auto frames_reader() {
  const nb::object read = nb::module_::import_("rankmeter._frames").attr("frames_of");
  return [read = share(read)](pthread_t thread) {
    const WithGil gil;
    const nb::object found = invoke(read.get(), nb::make_tuple(thread));
    return detail::Frames{nb::cast<std::string>(found[0]), nb::cast<std::string>(found[1]),
                          nb::cast<bool>(found[2])};
  };
}

/// `function` gives a float or None, as the wrapper in rankmeter/_logger.py sees to.
/// The function gives a number, None, or the message of an input that is missing.
detail::Formula to_formula(nb::handle function) {
  return [function = share(function)](const std::shared_ptr<const Report>& report) {
    const WithGil gil;
    const nb::object result = invoke(function.get(), nb::make_tuple(report));
    if (nb::isinstance<nb::str>(result)) throw detail::MissingMeter(nb::str(result).c_str());
    return nb::cast<std::optional<double>>(result);
  };
}

class BoundLogger {
 public:
  using Open = Logger (*)(Options, std::shared_ptr<Communicator>, detail::Backends);

  BoundLogger(const nb::dict& keywords, nb::handle link, std::optional<int> selected_device,
              nb::handle allocator_memory, Open open = Access::open,
              detail::Backends backends = detail::default_backends())
      : members_(nb::getattr(link, "members", nb::none())) {
    Options options = to_options(keywords);
    std::shared_ptr<Communicator> communicator = to_communicator(link);
    backends.devices.selected = selected_device;
    backends.devices.allocator_memory = Callback<GpuMemory>(allocator_memory);
    backends.frames_of = frames_reader();
    interruptibly([&] {
      logger_.emplace(open(std::move(options), std::move(communicator), std::move(backends)));
    });
    native_halves.forget();
  }
  BoundLogger(const BoundLogger&) = delete;
  BoundLogger& operator=(const BoundLogger&) = delete;
  ~BoundLogger() {
    native_halves.forget();
    const WithoutGil released;
    logger_.reset();
  }

  Logger& logger() { return *logger_; }

  nb::object meter(nb::handle name, nb::handle kind, std::optional<bool> reduce,
                   std::optional<bool> each_step = {}, std::optional<double> spike = {}) {
    const std::string_view text = to_name(name);
    std::optional<MeterOptions> options;
    if (!kind.is_none() || reduce || each_step || spike) {
      options = MeterOptions{
          .reduce = reduce.value_or(true), .each_step = each_step.value_or(false), .spike = spike};
      if (!kind.is_none()) options->kind = static_cast<Kind>(to_choice(kind, "kind", kind_words));
    }
    Meter meter = without_gil(
        [&] { return options ? logger().meter(text, *options) : logger().meter(text); });
    if (known(name) == nullptr) meters_[name] = nb::cast(BoundMeter{std::move(meter), members_});
    return meters_[name];
  }

  void write(nb::handle name, nb::handle value, nb::handle weight) {
    const BoundMeter* meter = known(name);
    if (meter != nullptr && !is_mapping(value)) return meter->write(value, weight);
    nb::dict values;
    values[name] = value;
    write_all(values, weight);
  }

  /// `values` is the caller's own copy, which no other thread changes.
  void write_all(const nb::dict& values, nb::handle weight) {
    if (is_recomputing()) return;
    std::vector<Argument> arguments;
    std::vector<NamedValue> named;
    std::vector<nb::handle> new_names;
    arguments.reserve(values.size());
    named.reserve(values.size());
    bool slow = false;
    for (const auto [name, value] : values) {
      if (is_mapping(value)) return write_all(flattened(values), weight);
      const BoundMeter* meter = known(name);
      if (meter == nullptr) new_names.push_back(name);
      const std::string_view text = to_name(name);
      if (const auto number = quick_number(value.ptr())) {
        named.push_back({text, *number});
        continue;
      }
      const bool merged = meter == nullptr || meter->meter.reduce();
      const Argument& argument = arguments.emplace_back(value, Purpose{text, merged, members_});
      named.push_back({text, argument.value()});
      slow = slow || argument.may_take_long();
    }
    const Argument times =
        read_shared_weight(weight, named.empty() ? "weight" : named.front().name, values);
    {
      std::optional<WithoutGil> released;
      if (slow || times.may_take_long() || !new_names.empty()) released.emplace();
      logger().write(named, times.value());
    }
    for (const nb::handle name : new_names) meter(name, nb::none(), {});
  }

  void write_each(nb::handle name, nb::handle values, nb::handle weight) {
    if (is_recomputing()) return;
    const BoundMeter* meter = known(name);
    const std::string_view text = to_name(name);
    const bool merged = meter == nullptr || meter->meter.reduce();
    const Argument vector(values,
                          {.name = text, .merged = merged, .members = members_, .indexed = true});
    const Argument times = read_weight(weight, text, values, /*indexed=*/true);
    const WithoutGil released;
    logger().write_each(text, vector.value(), times.value());
  }

  void histogram(nb::handle name, nb::handle values, nb::handle step, bool reduce,
                 const std::optional<std::vector<double>>& bins) {
    at_step(name, values, step, reduce, [&](auto text, const Value& value, auto number) {
      bins ? logger().histogram(text, value, number, reduce, *bins)
           : logger().histogram(text, value, number, reduce);
    });
  }

  /// `Logger::scalar` or `Logger::image`.
  template <auto method>
  void on_primary(nb::handle name, nb::handle value, nb::handle step) {
    at_step(name, value, step, false, std::bind_front(method, &logger()));
  }

  /// `Logger::step` or `Logger::flush`.
  template <auto method>
  std::optional<Flush> end(nb::handle step, nb::handle stream) {
    return end_step(std::bind_front(method, &logger()), step, stream);
  }

  BoundTimer timer(nb::handle name, nb::handle stream) {
    const std::string_view text = to_name(name);
    const std::optional<Stream> queue = to_stream(stream);
    const auto device =
        nb::cast<std::optional<int>>(nb::getattr(stream, "device_index", nb::none()));
    const WithoutGil released;
    if (device) Access::require_device(logger(), text, *device);
    return {queue ? logger().timer(text, *queue) : logger().timer(text), queue.has_value()};
  }

  bool owns(const BoundMeter& meter) const { return known(nb::cast(meter.meter.name())) == &meter; }

  /// Null if there is none. Only a subclass of str can set an error.
  const BoundMeter* find(PyObject* name) const {
    PyObject* meter = PyDict_GetItemWithError(meters_.ptr(), name);
    return meter == nullptr ? nullptr : nb::inst_ptr<BoundMeter>(meter);
  }

  /// The same for an exact str. A loop mostly writes with the same objects at each step, and their
  /// addresses are quicker to look up than their text.
  const BoundMeter* find_again(PyObject* name) {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(name) / sizeof(PyASCIIObject);
    auto& [last_name, meter] = recent_[address % recent_.size()];
    if (last_name.is(name)) return meter;
    const BoundMeter* found = find(name);
    if (found != nullptr) {
      last_name = nb::borrow(name);
      meter = found;
    }
    return found;
  }

 private:
  const BoundMeter* known(nb::handle name) const {
    if (!PyUnicode_Check(name.ptr())) wrong_type("a name", "a str", name);
    const BoundMeter* meter = find(name.ptr());
    if (meter == nullptr) PyErr_Clear();  // A subclass of str may have no hash.
    return meter;
  }

  template <typename Call>
  void at_step(nb::handle name, nb::handle value, nb::handle step, bool merged, const Call& call) {
    const std::string_view text = to_name(name);
    const std::int64_t number = to_step(step);
    const Argument argument(value, {text, merged, members_});
    const WithoutGil released;
    call(text, argument.value(), number);
  }

  nb::object members_;
  nb::dict meters_;  // By name. A host write to one of these cannot wait, so it keeps the GIL.
  std::array<std::pair<nb::object, const BoundMeter*>, 1021> recent_;
  std::optional<Logger> logger_;
};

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
  auto* const logger = static_cast<BoundLogger*>(native_halves.of(arguments[0]));
  const BoundMeter* meter = logger == nullptr ? nullptr : logger->find_again(arguments[1]);
  return meter != nullptr && meter->write_quickly(arguments + 2, count - 2, keywords);
}

/// What rankmeter/compat/_per_meter.py calls.
void bind_per_meter_logging(nb::module_& module) {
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
  general_write = nb::getattr(logger, "write").release().ptr();
  logger.attr("write") = nb::steal(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(logger.ptr()), &write_definition));
  native_halves.expect(logger);
  module.def("with_quick_writes",
             [](nb::handle function) { return with_shortcut(function, write_quickly); });
  bind_per_meter_logging(module);
}

}  // namespace rankmeter::python
