#pragma once

#include "rankmeter/detail/language.hpp"
#ifdef RANKMETER_DETAIL_LANGUAGE_FITS

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "rankmeter/view.hpp"

namespace rankmeter {

namespace detail {
class Runtime;
class DeviceTimer;
struct MeterState;
struct Access;
}  // namespace detail

/// For `Logger::meter`. Give a name the same options on every rank.
struct MeterOptions {
  Kind kind = Kind::mean;  ///< How the values of a window become one number.
  bool reduce = true;  ///< If false, only the primary's writes count, and only its report has them.
  /// The curves get a point for each step, in place of the window's. Reports stay as they are.
  bool each_step = false;
  /// There is a "spike" incident when the highest value of any rank in a step lies this many robust
  /// deviations above the last 128 steps. It must be above 1, and implies `each_step`.
  std::optional<double> spike{};

  bool operator==(const MeterOptions&) const = default;
};

/// A cheap handle to one named meter, from `Logger::meter`. Its calls are local and thread-safe,
/// and wait for no device, peer or disk. It may outlive the logger, but not write after `close`.
class Meter {
 public:
  /// Adds a value to the window. Each of a view's elements is a value with that weight, and is
  /// read on the view's stream. The weight may be one element in device memory, or an array beside
  /// the values that broadcasts to their shape. Nothing, an empty view and elements of weight 0 are
  /// ignored.
  ///
  /// A weight must not make the values grow, as the shape [batch, 1] would for [batch]. A negative
  /// or non-finite weight is misuse if it is a host number, and otherwise counts as a NaN.
  void write(double value, double weight = 1) const;
  void write(const Value& value, const Value& weight = 1) const;

  /// Forgets this rank's values in the window, but not that any was non-finite.
  void reset() const;

  /// The meter's name, and the members of its `MeterOptions`.
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] Kind kind() const;
  [[nodiscard]] bool reduce() const;
  [[nodiscard]] bool each_step() const;
  [[nodiscard]] std::optional<double> spike() const;

 private:
  friend class Logger;
  friend class Timer;
  friend struct detail::Access;
  Meter(std::shared_ptr<detail::Runtime> runtime, detail::MeterState* state);

  std::shared_ptr<detail::Runtime> runtime_;
  detail::MeterState* state_;
};

/// A scope that writes its seconds to a meter, from `Logger::timer`.
class [[nodiscard]] Timer {
 public:
  Timer(Timer&& other) noexcept;
  Timer& operator=(Timer&&) = delete;
  ~Timer();

  /// Ends the timing before the scope does. Local and idempotent; never waits.
  void stop();

 private:
  friend class Logger;
  Timer(Meter meter, std::optional<Stream> stream);

  Meter meter_;
  std::optional<std::chrono::duration<double>> start_;
  std::unique_ptr<detail::DeviceTimer> on_device_;
};

}  // namespace rankmeter

#endif
