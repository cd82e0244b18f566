#pragma once

#include "rankmeter/detail/language.hpp"
#ifdef RANKMETER_DETAIL_LANGUAGE_FITS

#include <cstdint>
#include <functional>
#include <future>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "rankmeter/meter.hpp"
#include "rankmeter/options.hpp"

namespace rankmeter {

/// The ranks of a job, from `self`, `mpi`, `nccl` or `c10d`. Each one serves one logger.
class Communicator;

/// This process alone, whatever launched it. It is Python's `group="self"`. The call is local and
/// does not wait.
std::shared_ptr<Communicator> self();

/// A flush whose report may not have arrived yet. Its calls are local. Dropping the handle does not
/// cancel the flush.
class Flush {
 public:
  /// Whether the report has arrived. It does not wait.
  [[nodiscard]] bool done() const;
  /// Waits for the report. If a rank is lost, a partial report arrives after the logger's timeout.
  /// If the `timeout` given here passes first, the call throws `TimeoutError`.
  [[nodiscard]] Report result(std::optional<Seconds> timeout = {}) const;

 private:
  friend class Logger;
  friend struct detail::Access;
  using Future = std::shared_future<std::shared_ptr<const Report>>;
  explicit Flush(Future report);

  Future report_;
  unsigned forks_;
};

/// What this rank has dropped, or seen fail, since the start.
struct Health {
  Transport transport = Transport::host;  ///< The one in use; never `automatic`.
  bool connected = true;                  ///< False while the other ranks are given up.
  std::int64_t partial_reports = 0;       ///< Reports that were marked partial.
  std::int64_t dropped = 0;        ///< Writes, reports, scalars, histograms, images and texts.
  std::int64_t sink_errors = 0;    ///< Failed writes, and exceptions from sinks or callbacks.
  std::int64_t device_errors = 0;  ///< Windows whose device values were lost.
  std::int64_t conflicts = 0;      ///< Names whose options differ between ranks.
  std::int64_t overflows = 0;      ///< Results that were not finite, though their inputs were.
};

/// One entry of a `Logger::write` of several values.
struct NamedValue {
  std::string_view name;
  Value value;
};

/// One rank's part of a run's log. A call is local and does not wait, unless its comment says
/// otherwise. Device values are read on the stream of their view. All calls are thread-safe, but
/// every rank must make the collective ones in the same order. A logger can be moved but not
/// copied, and a process may have several.
///
/// Misuse throws `std::invalid_argument` or `std::logic_error` and changes nothing. A failed rank,
/// disk or sink never throws: the logger prints a warning, and counts it in `health`.
class Logger {
 public:
  /// This call is collective and waits for the other ranks. Without a communicator the job is one
  /// process, and it is an error if a launcher has started several; pass `self()` to log one of
  /// them alone. If the folder cannot be written or the transport cannot start, every rank throws
  /// `std::runtime_error`.
  explicit Logger(Options options, std::shared_ptr<Communicator> communicator = nullptr);
  Logger(Logger&&) noexcept = default;
  Logger& operator=(Logger&& other) noexcept;
  /// Closes the logger if it is still open, and gives the other ranks 5 s to do the same.
  ~Logger();

  /// This process's rank in the communicator, and the number of ranks in it.
  [[nodiscard]] int rank() const;
  [[nodiscard]] int world_size() const;
  /// Whether this is rank 0, which alone writes the files and runs the sinks.
  [[nodiscard]] bool is_primary() const { return rank() == 0; }

  /// Returns the meter of that name. A new one is a mean, and making it may wait for device memory.
  Meter meter(std::string_view name);
  /// The same with options. It is misuse to give an existing meter other options than it has.
  Meter meter(std::string_view name, MeterOptions options);

  /// Does `meter(name).write(value, weight)`. In a hot loop, keep the `Meter` to save the look-up.
  void write(std::string_view name, const Value& value, const Value& weight = 1);
  /// Writes them all, with one launch for the device scalars among them.
  void write(std::span<const NamedValue> values, const Value& weight = 1);
  void write(std::initializer_list<NamedValue> values, const Value& weight = 1) {
    write(std::span(values), weight);
  }
  /// Writes element i of a vector to the meter `<name>/<i>`, with one launch on a device. Those
  /// meters take the options of `meter(name)`, and making them may wait for device memory. The
  /// weight may be a vector too. `reset` on the named meter resets its elements. A vector that
  /// grows after other meters were made takes one more launch.
  void write_each(std::string_view name, const Value& values, const Value& weight = 1);
  /// Logs `function(report)` under that name for each later report, and replaces any function that
  /// the name had. The primary calls it on a background thread, and other ranks ignore it. There is
  /// no point for a report if the function returns `std::nullopt`, or asks for a meter that is
  /// missing or has no finite value. If a meter was missing every time, a warning at the close
  /// names it. The name must not be a meter's.
  void derive(std::string_view name, std::function<std::optional<double>(const Report&)> function);

  /// Counts the finite values into bins, on the device if they are there; any others give an alert.
  /// The result is sent with the next flush, and is merged by name and step over the ranks that
  /// gave one. Pass `reduce = false` for a tensor that every rank holds a copy of.
  void histogram(std::string_view name, const Value& values, std::int64_t step, bool reduce = true);
  /// The same with your own edges, from 2 to 65,537 of them. They must be finite and ascending, and
  /// the same on every rank. A bin holds its left edge, and the last one its right edge too.
  void histogram(std::string_view name, const Value& values, std::int64_t step, bool reduce,
                 std::span<const double> bins);
  /// Whether `Options::histograms_every`, or the preset, asks for histograms at this step.
  [[nodiscard]] bool histograms_due(std::int64_t step) const;

  /// Logs one point without a meter. Like the next three calls, it takes effect on the primary
  /// only.
  void scalar(std::string_view name, const Value& value, std::int64_t step);
  /// Logs an image. The shape is HW, CHW, HWC, NCHW or NHWC, with 1 to 4 channels; two channels are
  /// grey and alpha. A shape that can be read both ways has its channels first, unless that would
  /// make them two. A batch becomes a grid, eight across, which may have 65,536 pixels on a side
  /// and 2^26 in all.
  ///
  /// Floats and bools run from 0 to 1, and NaN is black. Integers run from 0 to 255, but a type
  /// other than uint8 is a mask if no value is above 1. Values are clamped and rounded. An image
  /// that comes out nearly blank, such as one of floats up to 255, is drawn with one warning.
  void image(std::string_view name, const Value& pixels, std::int64_t step);
  /// Logs Markdown text.
  void text(std::string_view name, std::string_view text, std::int64_t step);
  /// Logs hyperparameters.
  void hparams(const HParams& values);

  /// Times a scope on the host's clock.
  Timer timer(std::string_view name);
  /// Times the work that a scope queues on `stream`, with CUDA events. The time counts in the first
  /// window that is flushed after that work has ended.
  Timer timer(std::string_view name, Stream stream);
  /// Says what this rank works on in this step, such as a file and sample numbers. An alert or an
  /// incident carries the note of the rank that it blames. Text past 1,024 bytes is cut off.
  void note(std::string_view text);
  /// Tells the logger what only the trainer knows. Call it before the step's `step`. For a `rate`
  /// with `each_step`, a change of `paused` records an event on the stream of the last `step`.
  void progress(const ProgressUpdate& update);

  /// Ends a step. Each step's number must be higher than the last. When `every` or the preset ends
  /// a window here, the call is a `flush`, and so collective. `stream` is as for `flush`.
  std::optional<Flush> step(std::int64_t step, std::optional<Stream> stream = {});
  /// Ends the window at this step, which may repeat the last one. Its device work goes on `stream`,
  /// by default the last one that this logger was given, and follows all earlier writes on any
  /// stream.
  ///
  /// This call is collective, and usually does not wait. It waits for the other ranks with `nccl`,
  /// and with `mpi` below `MPI_THREAD_MULTIPLE`. It waits for an earlier window under
  /// `OnNonfinite::raise`, and while too many windows are in flight.
  Flush flush(std::int64_t step, std::optional<Stream> stream = {});

  /// Returns this rank's counts of what was dropped or has failed.
  [[nodiscard]] Health health() const;

  /// Flushes what is left, at the highest step of any rank, then drains and syncs the sinks. This
  /// call is collective and waits for every rank, so no rank may call it while another waits for
  /// that rank in a collective of the trainer's. A second call does nothing.
  void close();

 private:
  friend struct detail::Access;
  explicit Logger(std::shared_ptr<detail::Runtime> runtime) : runtime_(std::move(runtime)) {}
  [[nodiscard]] detail::Runtime& runtime() const;

  std::shared_ptr<detail::Runtime> runtime_;
};

}  // namespace rankmeter

#endif
