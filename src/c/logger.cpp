// The calls on a logger, which only pass on to the C++ ones.
#include "rankmeter/logger.hpp"

#include <fmt/format.h>

#include <map>
#include <string>

#include "base/locks.hpp"
#include "c/communicator.hpp"
#include "c/errors.hpp"
#include "c/options.hpp"
#include "c/results.hpp"
#include "c/values.hpp"
#include "rankmeter/nccl.hpp"

using namespace rankmeter;
using namespace rankmeter::detail::c;

struct rankmeter_meter_t {
  Meter meter;
};

struct rankmeter_timer_t {
  Timer timer;
};

struct rankmeter_logger_t {
  explicit rankmeter_logger_t(Logger given) : logger(std::move(given)) {}

  Logger logger;
  detail::Mutex mutex;
  std::map<std::string, rankmeter_meter_t> meters RANKMETER_GUARDED_BY(mutex);
};

namespace {

template <typename Handle>
auto& logger_of(Handle* log) {
  return not_null(log, "log")->logger;
}

/// Calls `end`, which is the logger's `step` or `flush`, and hands its flush out if that is wanted.
template <typename End>
rankmeter_status_t end_with(End end, rankmeter_logger_t* log, std::int64_t step, Stream stream,
                            rankmeter_flush_t** flush) {
  if (flush != nullptr) *flush = nullptr;
  return guarded([&] {
    std::optional<Flush> ended = (logger_of(log).*end)(step, to_optional_stream(stream));
    if (ended && flush != nullptr) *flush = new rankmeter_flush_t(*std::move(ended));
  });
}

template <typename... Streams>
rankmeter_status_t start_timer(rankmeter_logger_t* log, const char* name, rankmeter_timer_t** timer,
                               Streams... stream) {
  return guarded([&] {
    *not_null(timer, "timer") = nullptr;
    *timer =
        new rankmeter_timer_t{logger_of(log).timer(not_null(name, "name"), to_stream(stream)...)};
  });
}

Seconds timeout_of(const rankmeter_options_t* unchecked) {
  const bool usable =
      unchecked != nullptr && unchecked->size == sizeof *unchecked && unchecked->timeout > 0;
  return usable ? Seconds(unchecked->timeout) : Options().timeout;
}

}  // namespace

int32_t rankmeter_version(void) { return RANKMETER_VERSION; }

rankmeter_communicator_t* rankmeter_self(void) {
  return communicator_from([](Seconds /*timeout*/) { return self(); });
}

rankmeter_communicator_t* rankmeter_nccl(ncclComm* comm) {
  return communicator_from([comm](Seconds timeout) { return nccl(comm, timeout); });
}

rankmeter_status_t rankmeter_open(const rankmeter_options_t* options,
                                  rankmeter_communicator_t* communicator,
                                  rankmeter_logger_t** log) {
  const std::unique_ptr<rankmeter_communicator_t> owned(communicator);
  return guarded([&] {
    if (log != nullptr) *log = nullptr;
    // First, so that a rank with bad options leaves no collective of the trainer's unanswered.
    std::shared_ptr<Communicator> ranks = owned ? owned->make(timeout_of(options)) : nullptr;
    not_null(log, "log");
    *log =
        new rankmeter_logger_t(Logger(to_options(*not_null(options, "options")), std::move(ranks)));
  });
}

rankmeter_status_t rankmeter_close(rankmeter_logger_t* log) {
  return guarded([&] { logger_of(log).close(); });
}

void rankmeter_free(rankmeter_logger_t* log) { delete log; }

int32_t rankmeter_rank(const rankmeter_logger_t* log) {
  return log != nullptr ? log->logger.rank() : -1;
}

int32_t rankmeter_world_size(const rankmeter_logger_t* log) {
  return log != nullptr ? log->logger.world_size() : -1;
}

rankmeter_status_t rankmeter_health(const rankmeter_logger_t* log, rankmeter_health_t* health,
                                    size_t size) {
  return guarded([&] {
    if (size != sizeof *health) {
      throw std::invalid_argument(fmt::format(
          "size is {}, and this library's rankmeter_health_t has {} bytes", size, sizeof *health));
    }
    const Health now = logger_of(log).health();
    *not_null(health, "health") = {.transport = static_cast<int32_t>(now.transport),
                                   .connected = now.connected,
                                   .partial_reports = now.partial_reports,
                                   .dropped = now.dropped,
                                   .sink_errors = now.sink_errors,
                                   .device_errors = now.device_errors,
                                   .conflicts = now.conflicts,
                                   .overflows = now.overflows};
  });
}

rankmeter_status_t rankmeter_meter(rankmeter_logger_t* log, const char* name,
                                   const rankmeter_meter_options_t* options,
                                   rankmeter_meter_t** meter) {
  if (meter != nullptr) *meter = nullptr;
  return guarded([&] {
    Logger& logger = logger_of(log);
    not_null(name, "name");
    Meter made = options != nullptr ? logger.meter(name, to_options(*options)) : logger.meter(name);
    if (meter == nullptr) return;
    const detail::Lock lock(log->mutex);
    *meter = &log->meters.try_emplace(name, rankmeter_meter_t{std::move(made)}).first->second;
  });
}

rankmeter_status_t rankmeter_meter_write(const rankmeter_meter_t* meter, rankmeter_value_t value,
                                         rankmeter_value_t weight) {
  return guarded([&] { not_null(meter, "meter")->meter.write(to_value(value), to_value(weight)); });
}

rankmeter_status_t rankmeter_write(rankmeter_logger_t* log, const char* name,
                                   rankmeter_value_t value, rankmeter_value_t weight) {
  return guarded(
      [&] { logger_of(log).write(not_null(name, "name"), to_value(value), to_value(weight)); });
}

rankmeter_status_t rankmeter_write_each(rankmeter_logger_t* log, const char* name,
                                        rankmeter_value_t values, rankmeter_value_t weight) {
  return guarded([&] {
    logger_of(log).write_each(not_null(name, "name"), to_value(values), to_value(weight));
  });
}

rankmeter_status_t rankmeter_histogram(rankmeter_logger_t* log, const char* name,
                                       rankmeter_value_t values, int64_t step, bool reduce) {
  return guarded(
      [&] { logger_of(log).histogram(not_null(name, "name"), to_value(values), step, reduce); });
}

bool rankmeter_histograms_due(const rankmeter_logger_t* log, int64_t step) {
  return log != nullptr && log->logger.histograms_due(step);
}

rankmeter_status_t rankmeter_timer(rankmeter_logger_t* log, const char* name,
                                   rankmeter_timer_t** timer) {
  return start_timer(log, name, timer);
}

rankmeter_status_t rankmeter_device_timer(rankmeter_logger_t* log, const char* name,
                                          rankmeter_stream_t stream, rankmeter_timer_t** timer) {
  return start_timer(log, name, timer, stream);
}

rankmeter_status_t rankmeter_timer_stop(rankmeter_timer_t* timer) {
  const std::unique_ptr<rankmeter_timer_t> owned(timer);
  return guarded([&] { not_null(timer, "timer")->timer.stop(); });
}

rankmeter_status_t rankmeter_note(rankmeter_logger_t* log, const char* text) {
  return guarded([&] { logger_of(log).note(not_null(text, "text")); });
}

rankmeter_status_t rankmeter_step(rankmeter_logger_t* log, int64_t step, rankmeter_stream_t stream,
                                  rankmeter_flush_t** flush) {
  return end_with(&Logger::step, log, step, stream, flush);
}

rankmeter_status_t rankmeter_flush(rankmeter_logger_t* log, int64_t step, rankmeter_stream_t stream,
                                   rankmeter_flush_t** flush) {
  return end_with(&Logger::flush, log, step, stream, flush);
}
