// Every function and overload that release 1.1 adds, with and without its optional arguments.
// Nothing here runs: it has to compile and link. The values of default arguments are in
// stored/1.1/interface.txt.
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "../cpp-1.0/pins.hpp"
#include "rankmeter/nccl.hpp"
#include "rankmeter/rankmeter.hpp"

namespace pins::release_1_1 {

using namespace rankmeter;

constexpr Exactly<std::int64_t> step;
constexpr Exactly<std::size_t> count;

void find_ranks(ncclComm* comm, Seconds timeout) {
  using Ranks = std::shared_ptr<Communicator>;
  gives<Ranks>(self());
  gives<Ranks>(nccl(comm));
  gives<Ranks>(nccl(comm, timeout));
}

void write_to_a_logger(Logger& log, std::string_view name, const Value& value,
                       std::span<const double> bins) {
  gives<Meter>(log.meter(name, {.kind = Kind::rms, .each_step = true, .spike = 6}));
  log.write_each(name, value);
  log.write_each(name, value, value);
  log.write_each("a", value, 2);
  log.derive(name, std::function<std::optional<double>(const Report&)>());
  log.derive("a", [](const Report& report) { return report["b"].value; });
  log.histogram(name, value, step, Exactly<bool>(), bins);
  log.histogram(name, value, step, true, std::vector<double>{0, 1});
  log.note(name);
  log.progress({.flops = 1e15});
}

void ask_a_meter(const Meter& meter) {
  gives<bool>(meter.each_step());
  gives<std::optional<double>>(meter.spike());
}

void make_views(const __nv_fp8_e4m3* e4m3, const __nv_fp8_e5m2* e5m2, Stream stream) {
  gives<View>(host_view(e4m3, count));
  gives<View>(host_view(e5m2, count));
  gives<View>(device_view(e4m3, count, stream));
  gives<View>(device_view(e5m2, count, stream));
}

struct SinkThatOverridesTheNewCalls : Sink {
  void on_incident(const Incident& incident) override { Sink::on_incident(incident); }
  void on_points(const std::vector<Scalar>& points) override { Sink::on_points(points); }
};

void add_a_sink(Options& options) {
  options.sinks = {std::make_shared<SinkThatOverridesTheNewCalls>()};
}

}  // namespace pins::release_1_1
