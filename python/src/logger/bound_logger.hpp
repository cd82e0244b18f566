// The native half of rankmeter/_logger.py. Every call that can wait releases the GIL, since the
// threads that it waits for may need it.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "../arguments.hpp"
#include "../interpreter.hpp"
#include "../meter.hpp"
#include "../shortcut/native_halves.hpp"
#include "runtime/access.hpp"

namespace rankmeter::python {

template <typename Call>
auto without_gil(const Call& call) {
  const WithoutGil released;
  return call();
}

inline std::string_view to_name(nb::handle name) { return to_text(name, "a name"); }
inline std::int64_t to_step(nb::handle step) { return to_integer(step, "step"); }

template <typename Call>
std::optional<Flush> end_step(const Call& call, nb::handle step, nb::handle stream) {
  const std::int64_t number = to_step(step);
  const std::optional<Stream> queue = to_stream(stream);
  std::optional<Flush> flush;
  interruptibly([&] { flush = call(number, queue); });
  return flush;
}

class BoundLogger {
 public:
  using Open = Logger (*)(Options, std::shared_ptr<Communicator>, detail::Backends);

  BoundLogger(const nb::dict& keywords, nb::handle link, std::optional<int> selected_device,
              nb::handle allocator_memory, Open open = detail::Access::open,
              detail::Backends backends = detail::default_backends());
  BoundLogger(const BoundLogger&) = delete;
  BoundLogger& operator=(const BoundLogger&) = delete;
  ~BoundLogger();

  /// Finds one from the Python object that holds it.
  static inline NativeHalves native_halves;

  Logger& logger() { return *logger_; }

  nb::object meter(nb::handle name, nb::handle kind, std::optional<bool> reduce,
                   std::optional<bool> each_step = {}, std::optional<double> spike = {});

  void write(nb::handle name, nb::handle value, nb::handle weight);

  /// `values` is the caller's own copy, which no other thread changes.
  void write_all(const nb::dict& values, nb::handle weight);

  void write_each(nb::handle name, nb::handle values, nb::handle weight);

  void histogram(nb::handle name, nb::handle values, nb::handle step, bool reduce,
                 const std::optional<std::vector<double>>& bins);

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

  BoundTimer timer(nb::handle name, nb::handle stream);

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
  const BoundMeter* known(nb::handle name) const;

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

/// Replaces the class's `write` by one that is cheaper to call, and adds `with_quick_writes`.
void bind_quick_writes(nb::module_& module, nb::handle logger);

}  // namespace rankmeter::python
