// Where results go.
#pragma once

#include "rankmeter/detail/language.hpp"
#ifdef RANKMETER_DETAIL_LANGUAGE_FITS

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "rankmeter/report.hpp"

namespace rankmeter {

// `time` is always in seconds since 1970.

/// One point of a curve.
struct Scalar {
  std::string name{};
  std::int64_t step = 0;
  double time = 0;
  double value = 0;  ///< Finite.
};

/// The finite values, on the edges that were given, or else on TensorBoard's, trimmed to the
/// occupied range. The last bin of given edges includes its right edge.
struct Histogram {
  std::string name{};
  std::int64_t step = 0;
  double time = 0;
  std::int64_t count = 0;
  double min = 0;
  double max = 0;
  double sum = 0;
  double sum_squares = 0;
  std::vector<double> edges{};         ///< One more than `counts`, and finite.
  std::vector<std::int64_t> counts{};  ///< Of `edges[i] <= x < edges[i + 1]`.
};

/// From `Logger::image`. A batch has become one grid.
struct Image {
  std::string name{};
  std::int64_t step = 0;
  double time = 0;
  int height = 0;
  int width = 0;
  int channels = 0;                    ///< 1, 3 or 4.
  std::vector<std::uint8_t> pixels{};  ///< Row-major, channels last.
};

/// From `Logger::text`.
struct Text {
  std::string name{};
  std::int64_t step = 0;
  double time = 0;
  std::string text{};  ///< Markdown.
};

/// Hyperparameters by name.
using HParams = std::map<std::string, std::variant<bool, std::int64_t, double, std::string>>;

/// Receives a run's results on the primary rank. Override what you need.
///
/// Each sink has a thread and a bounded queue of its own, so its calls never overlap, and one that
/// throws or hangs harms neither training nor other sinks. It must not flush or close the logger.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Receives one window's meters.
  virtual void on_report(const Report& /*report*/) {}
  /// Every alert, earliest first, before the report that holds it.
  virtual void on_alerts(const std::vector<Alert>& /*alerts*/) {}
  /// Receives a rank whose time in a timer has stayed above the others'.
  virtual void on_slow_rank(const SlowRank& /*slow*/) {}
  /// These five receive what the `Logger` call of the same name has logged.
  virtual void on_scalar(const Scalar& /*scalar*/) {}
  virtual void on_histogram(const Histogram& /*histogram*/) {}
  virtual void on_image(const Image& /*image*/) {}
  virtual void on_text(const Text& /*text*/) {}
  virtual void on_hparams(const HParams& /*values*/) {}
  /// Nothing more will come, but for a last `flush` and `sync`.
  virtual void on_close(const Progress& /*progress*/) {}

  /// Ends a batch of the calls above: pass on what is buffered. Comes within 0.25 s of any call.
  virtual void flush() {}
  /// Makes it durable. Comes within 2 s of a `flush`, and again for as long as it throws.
  virtual void sync() {}

  /// Receives each incident, but only some of a long burst of one kind. A slow rank comes both here
  /// and to `on_slow_rank`.
  virtual void on_incident(const Incident& /*incident*/) {}
  /// Follows each report with the points to draw for it, by ascending step. There is one for each
  /// meter, or under `each_step` one for each of its steps. A point at the same step as a name's
  /// last one replaces that one. A sink that draws curves should use this, and not `on_report`.
  virtual void on_points(const std::vector<Scalar>& /*points*/) {}
};

}  // namespace rankmeter

#endif
