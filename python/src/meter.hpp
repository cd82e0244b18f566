#pragma once

#include <utility>

#include "bindings.hpp"
#include "rankmeter/meter.hpp"
#include "values.hpp"

namespace rankmeter::python {

/// `rankmeter.Meter`.
struct BoundMeter {
  Meter meter;
  nb::object members;  ///< As in `Purpose`.

  void write(nb::handle value, nb::handle weight) const;
  /// Does `write(value, weight=1)` if both are numbers or simple tensors of one, and says whether
  /// it has. It is given the arguments as by vectorcall. Misuse is left to the other `write`.
  bool write_quickly(PyObject* const* arguments, std::size_t count,
                     PyObject* keywords) const noexcept;
};

/// `rankmeter.Timer`.
struct BoundTimer {
  BoundTimer(Timer running, bool with_stream) : timer(std::move(running)), on_stream(with_stream) {}
  BoundTimer(BoundTimer&& other) noexcept
      : timer(std::move(other.timer)), on_stream(std::exchange(other.on_stream, false)) {}
  ~BoundTimer();

  void stop();

  Timer timer;
  bool on_stream;  ///< Its end has yet to queue an event, which may wait as a launch may.
  bool entered = false;
};

}  // namespace rankmeter::python
