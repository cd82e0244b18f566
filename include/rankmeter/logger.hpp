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

/// The ranks of a job, from `mpi`, `nccl` or `c10d`. It serves one logger.
class Communicator;

/// This process alone, whatever launched it. It is Python's `group="self"`.
std::shared_ptr<Communicator> self();

/// A window on its way. Dropping the handle does not cancel it.
class Flush {
 public:
  [[nodiscard]] bool done() const;
  /// Waits for the report. A lost peer gives a partial one after the logger's timeout; a shorter
  /// `timeout` that passes here throws `TimeoutError`.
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
  std::int64_t partial_reports = 0;
  std::int64_t dropped = 0;        ///< Writes, reports, scalars, histograms, images and texts.
  std::int64_t sink_errors = 0;    ///< Failed writes, and exceptions from sinks or callbacks.
  std::int64_t device_errors = 0;  ///< Windows whose device values were lost.
  std::int64_t conflicts = 0;      ///< Names whose options differ between ranks.
  std::int64_t overflows = 0;      ///< Results that were not finite, though their inputs were.
};

struct NamedValue {
  std::string_view name;
  Value value;
};

/// One rank's end of a run's log. Calls are local and do not wait, unless they say otherwise. All
/// are thread-safe, but every rank must make the collective ones in the same order.
///
/// Misuse throws `std::invalid_argument` or `std::logic_error` and changes nothing. A failed peer,
/// disk or sink never throws: it is warned of, and counted in `health`.
class Logger {
 public:
  /// Collective; waits. Without a communicator the job is one process. If the folder cannot be
  /// written or the transport cannot be had, every rank throws `std::runtime_error`.
  explicit Logger(Options options, std::shared_ptr<Communicator> communicator = nullptr);
  Logger(Logger&&) noexcept = default;
  Logger& operator=(Logger&& other) noexcept;
  /// Closes, if nobody has, and gives the other ranks 5 s to do the same.
  ~Logger();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int world_size() const;
  [[nodiscard]] bool is_primary() const { return rank() == 0; }

  /// The meter of that name; a new one is a mean. May wait when it needs more device memory.
  Meter meter(std::string_view name);
  /// The same, but other options than the meter already has are misuse.
  Meter meter(std::string_view name, MeterOptions options);

  /// As `meter(name).write(value, weight)`.
  void write(std::string_view name, const Value& value, const Value& weight = 1);
  /// Writes them all, with one launch for the device scalars among them.
  void write(std::span<const NamedValue> values, const Value& weight = 1);
  void write(std::initializer_list<NamedValue> values, const Value& weight = 1) {
    write(std::span(values), weight);
  }
  /// Writes element i of a vector to the meter `<name>/<i>`, with one launch on a device. Those
  /// meters take the options of `meter(name)`. The weight may be a vector too.
  void write_each(std::string_view name, const Value& values, const Value& weight = 1);
  /// Draws `function(report)` under that name for each later report, in place of any function that
  /// the name had. It runs on the primary, on a thread of its own. There is no point where it gives
  /// nothing, or asks the report for a meter that it lacks.
  void derive(std::string_view name, std::function<std::optional<double>(const Report&)> function);

  /// Bins the values where they live. The result travels with the next flush, and is merged by
  /// name and step over the ranks that gave one. Replicated tensors want `reduce = false`.
  void histogram(std::string_view name, const Value& values, std::int64_t step, bool reduce = true);
  /// The same on ascending edges of your own, which every rank must give alike.
  void histogram(std::string_view name, const Value& values, std::int64_t step, bool reduce,
                 std::span<const double> bins);
  /// Whether `Options::histograms_every`, or the preset, asks for histograms at this step.
  [[nodiscard]] bool histograms_due(std::int64_t step) const;

  /// These four take effect on the primary only. `pixels` is HW, CHW, HWC or a batch of the last
  /// two, with 1 to 4 channels, as integers to 255 or as floats from 0 to 1.
  void scalar(std::string_view name, const Value& value, std::int64_t step);
  void image(std::string_view name, const Value& pixels, std::int64_t step);
  void text(std::string_view name, std::string_view text, std::int64_t step);
  void hparams(const HParams& values);

  /// Times a scope on the host's clock.
  Timer timer(std::string_view name);
  /// Times the work that a scope queues on `stream`, with CUDA events. The time counts in the first
  /// window that is flushed after that work has ended.
  Timer timer(std::string_view name, Stream stream);
  /// Says what this rank works on in this step, such as a file and sample numbers. An alert or an
  /// incident carries its culprit's note. Text past 1,024 bytes is cut off.
  void note(std::string_view text);
  /// Tells what only the trainer knows. Call it before the step's `step`. For a `rate` with
  /// `each_step`, a change of `paused` records an event on the stream of the last `step`.
  void progress(const ProgressUpdate& update);

  /// Ends a step; steps strictly increase. When the schedule says so it is a `flush`.
  std::optional<Flush> step(std::int64_t step, std::optional<Stream> stream = {});
  /// Collective. Ends the window at this step, which may repeat the last one. Device work goes on
  /// `stream`, by default the last one used here, and follows all earlier writes on any stream.
  Flush flush(std::int64_t step, std::optional<Stream> stream = {});

  [[nodiscard]] Health health() const;

  /// Collective and idempotent; waits for every rank, so no collective of the trainer's may span
  /// it. Flushes what is left, at the highest step of any rank, then drains and syncs the sinks.
  void close();

 private:
  friend struct detail::Access;
  explicit Logger(std::shared_ptr<detail::Runtime> runtime) : runtime_(std::move(runtime)) {}
  [[nodiscard]] detail::Runtime& runtime() const;

  std::shared_ptr<detail::Runtime> runtime_;
};

}  // namespace rankmeter

#endif
