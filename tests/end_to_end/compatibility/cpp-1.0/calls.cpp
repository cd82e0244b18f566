// Every function and overload of release 1.0, with and without its optional arguments. Nothing here
// runs: it has to compile and link. The values of default arguments are in
// stored/1.0/interface.txt.
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "pins.hpp"
#include "rankmeter/logger.hpp"
#include "rankmeter/meter.hpp"
#include "rankmeter/mpi.hpp"
#include "rankmeter/options.hpp"
#include "rankmeter/preset.hpp"
#include "rankmeter/progress.hpp"
#include "rankmeter/report.hpp"
#include "rankmeter/sink.hpp"
#include "rankmeter/types.hpp"
#include "rankmeter/view.hpp"

namespace pins {

using namespace rankmeter;

constexpr Exactly<std::int64_t> step;
constexpr Exactly<std::size_t> count;

static_assert(std::movable<Logger> && std::is_nothrow_move_constructible_v<Logger> &&
              std::is_nothrow_move_assignable_v<Logger>);
static_assert(std::copyable<Meter> && std::copyable<Flush> && std::copyable<Value> &&
              std::copyable<Preset>);
static_assert(std::is_nothrow_move_constructible_v<Timer>);

void open_loggers(const Options& options, MPI_Comm comm) {
  gives<std::shared_ptr<Communicator>>(mpi(comm));
  gives<Logger>(Logger(options));
  gives<Logger>(Logger(options, nullptr));
  gives<Logger>(Logger({.dir = "runs/a", .every = 50, .preset = "vissl"}, mpi(comm)));
  gives<Logger>(Logger({.preset = Preset("mmf", {.json = true})}));
}

void ask_a_logger(const Logger& log) {
  gives<int>(log.rank());
  gives<int>(log.world_size());
  gives<bool>(log.is_primary());
  gives<bool>(log.histograms_due(step));
  gives<Health>(log.health());
}

void write_to_a_logger(Logger& log, std::string_view name, const Value& value,
                       std::span<const NamedValue> values) {
  gives<Meter>(log.meter(name));
  gives<Meter>(log.meter(name, MeterOptions{}));
  gives<Meter>(log.meter("a", {.kind = Kind::sum, .reduce = false}));
  gives<Meter>(log.meter("a", {Kind::sum}));
  log.write(name, value);
  log.write(name, value, value);
  log.write("a", 1.5, 2);
  log.write(values);
  log.write(values, value);
  log.write(std::vector<NamedValue>{{.name = name, .value = value}});
  log.write({{"a", 1}});
  log.write({{"a", 1}, {"b", value}});
  log.write({{"a", 1}, {"b", value}}, value);
  log.histogram(name, value, step);
  log.histogram(name, value, step, Exactly<bool>());
  log.scalar(name, value, step);
  log.image(name, value, step);
  log.text(name, name, step);
  log.hparams(HParams());
  log.hparams({{"lr", 0.1}, {"amp", true}});
  log.progress(ProgressUpdate());
  log.progress({.epoch = 1, .samples = 64});
}

void end_steps(Logger& log, std::string_view name, Stream stream, std::optional<Stream> maybe) {
  gives<Timer>(log.timer(name));
  log.timer(name, stream).stop();
  gives<std::optional<Flush>>(log.step(step));
  gives<std::optional<Flush>>(log.step(step, stream));
  gives<std::optional<Flush>>(log.step(step, maybe));
  gives<Flush>(log.flush(step));
  gives<Flush>(log.flush(step, stream));
  gives<Flush>(log.flush(step, maybe));
  log.close();
}

void use_handles(const Meter& meter, const Flush& flush, const Value& value) {
  meter.write(Exactly<double>());
  meter.write(Exactly<double>(), Exactly<double>());
  meter.write(1);
  meter.write(1.5F, 2);
  meter.write(1.5, value);
  meter.write(value);
  meter.write(value, 2);
  meter.write(value, value);
  meter.reset();
  static_assert(std::same_as<decltype(meter.name()), const std::string&>);
  gives<std::string>(meter.name());
  gives<Kind>(meter.kind());
  gives<bool>(meter.reduce());
  gives<bool>(MeterOptions() == MeterOptions());
  gives<bool>(flush.done());
  gives<Report>(flush.result());
  gives<Report>(flush.result(std::chrono::milliseconds(5)));
  gives<Report>(flush.result(std::optional<Seconds>()));
}

static_assert(std::derived_from<NonFiniteError, std::runtime_error> &&
              std::derived_from<TimeoutError, std::runtime_error>);

void read_results(const Report& report, const Alert& alert, const SlowRank& slow,
                  std::string_view name) {
  gives<bool>(report.contains(name));
  static_assert(std::same_as<decltype(report[name]), const Reading&>);
  gives<Reading>(report[name]);
  gives<std::string>(alert.message());
  gives<std::string>(slow.message());
  const NonFiniteError error(report.alerts);
  gives<std::vector<Alert>>(error.alerts());
  gives<TimeoutError>(TimeoutError("late"));
}

template <typename... Elements>
void view_each(Stream stream) {
  (gives<View>(host_view(static_cast<const Elements*>(nullptr), count)), ...);
  (gives<View>(device_view(static_cast<const Elements*>(nullptr), count, stream)), ...);
}

void make_views(const View& view, const void* data, std::span<const std::int64_t> shape,
                Stream stream) {
  gives<std::int64_t>(view.size());
  gives<View>(view.with_shape(shape));
  gives<View>(view.with_shape(shape, shape));
  gives<View>(view.with_shape({2, 3}));
  gives<View>(view.with_shape({2, 3}, {1, 2}));
  gives<View>(host_view(data, DType::float16, count));
  gives<View>(host_view(std::vector<float>()));
  gives<View>(host_view(std::array<int, 2>()));
  gives<View>(host_view(shape));
  gives<View>(device_view(data, DType::float16, count, stream));
  view_each<double, float, __half, __nv_bfloat16, bool, std::int8_t, std::int16_t, std::int32_t,
            std::int64_t, std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(stream);
}

template <typename... Sources>
constexpr bool are_values = (std::convertible_to<Sources, Value> && ...);
static_assert(are_values<double, float, int, bool, std::int64_t, std::size_t, View, std::nullopt_t,
                         std::optional<double>, std::optional<View>>);

void read_a_value(const Value& value, const NamedValue& named) {
  gives<const double*>(value.number());
  gives<const View*>(value.view());
  gives<std::string_view>(named.name);
  gives<Value>(named.value);
}

static_assert(std::has_virtual_destructor_v<Sink>);

struct SinkThatOverridesNothing : Sink {};

struct SinkThatOverridesAll : Sink {
  void on_report(const Report& report) override { Sink::on_report(report); }
  void on_alerts(const std::vector<Alert>& alerts) override { Sink::on_alerts(alerts); }
  void on_slow_rank(const SlowRank& slow) override { Sink::on_slow_rank(slow); }
  void on_scalar(const Scalar& scalar) override { Sink::on_scalar(scalar); }
  void on_histogram(const Histogram& histogram) override { Sink::on_histogram(histogram); }
  void on_image(const Image& image) override { Sink::on_image(image); }
  void on_text(const Text& text) override { Sink::on_text(text); }
  void on_hparams(const HParams& values) override { Sink::on_hparams(values); }
  void on_close(const Progress& progress) override { Sink::on_close(progress); }
  void flush() override { Sink::flush(); }
  void sync() override { Sink::sync(); }
};

void add_sinks(Options& options) {
  options.sinks = {std::make_shared<SinkThatOverridesNothing>(),
                   std::make_shared<SinkThatOverridesAll>()};
}

}  // namespace pins
