// killed_trainer DIR START RESUME_STEP [LAST_STEP]
//
// Logs `1000 * START + step` until it is killed, or closes at the last step. Its disk is so slow
// that most moments lie inside a record. Whenever a sink's flush has returned, it prints which sink
// that was, and the last step that it had been given.
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <string>
#include <thread>

#include "rankmeter/rankmeter.hpp"
#include "runtime/access.hpp"
#include "sinks/faulty_storage.hpp"
#include "sinks/files/descriptor.hpp"
#include "sinks/open_sinks.hpp"

namespace {

using namespace rankmeter;

class Witness final : public Sink {
 public:
  Witness(std::shared_ptr<Sink> sink, std::string name)
      : sink_(std::move(sink)), name_(std::move(name)) {}

  void on_report(const Report& report) override {
    sink_->on_report(report);
    step_ = report.step;
  }
  void on_alerts(const std::vector<Alert>& alerts) override { sink_->on_alerts(alerts); }
  void on_close(const Progress& progress) override { sink_->on_close(progress); }
  void sync() override { sink_->sync(); }
  void flush() override {
    sink_->flush();
    if (step_) detail::write_all(STDOUT_FILENO, name_ + ' ' + std::to_string(*step_) + '\n');
  }

 private:
  std::shared_ptr<Sink> sink_;
  std::string name_;
  std::optional<std::int64_t> step_;
};

}  // namespace

int main(int argc, char** argv) {
  const int start = std::stoi(argv[2]);
  const int resume_step = std::stoi(argv[3]);
  const bool closes = argc > 4;
  const auto storage = std::make_shared<testing::FaultyStorage>();
  storage->trickling = true;
  detail::Backends backends = detail::default_backends();
  backends.open_sinks = [&](const Options& options, auto diagnostics) {
    const auto sinks = detail::open_sinks(options, std::move(diagnostics), {.storage = storage});
    return std::vector<std::shared_ptr<Sink>>{std::make_shared<Witness>(sinks[0], "events"),
                                              std::make_shared<Witness>(sinks[1], "json")};
  };
  Logger log = detail::Access::open({.dir = argv[1],
                                     .every = 1,
                                     .resume_step = resume_step,
                                     .device = no_device,
                                     .console = false},
                                    nullptr, backends);
  const int last_step = closes ? std::stoi(argv[4]) : resume_step + 100;
  for (int step = resume_step + 1; step <= last_step; ++step) {
    log.write("loss", 1000 * start + step);
    if (step % 5 == 0) log.write("loss", NAN);
    log.step(step);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (!closes) std::getchar();  // The test holds this pipe open, so no orphan outlives it.
  log.close();
}
