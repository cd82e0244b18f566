// Usage: mpiexec -n 4 fault_job SCENARIO DIR. Each rank writes rank + 1 to "x" at steps 1 to 6,
// flushing at each, while something goes wrong. What a rank notes goes to DIR/notes<rank>.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <csignal>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <thread>

#include "rankmeter/mpi.hpp"
#include "rankmeter/rankmeter.hpp"
#include "runtime/access.hpp"

namespace {

using namespace std::chrono_literals;
using rankmeter::Logger;
using rankmeter::Options;

// Scenarios that must end without a timeout get one that is longer than the test's deadline.
constexpr rankmeter::Seconds short_timeout = 6s;
constexpr rankmeter::Seconds endless = 1h;

/// With the short timeout the clock stands still until the trouble begins, so that the healthy part
/// may take any time. Then it runs fast, until the trouble ends.
std::atomic<rankmeter::detail::SteadyTime> trouble_began = rankmeter::detail::never;

void begin_trouble() { trouble_began = rankmeter::detail::steady_now(); }

std::atomic<rankmeter::detail::SteadyTime> trouble_ended = rankmeter::detail::never;

void end_trouble() {
  trouble_ended = std::min(trouble_ended.load(), rankmeter::detail::steady_now());
}

rankmeter::detail::SteadyTime troubled_time() {
  const auto began = trouble_began.load();
  if (began == rankmeter::detail::never) return {};
  const auto now = std::min(rankmeter::detail::steady_now(), trouble_ended.load());
  return rankmeter::detail::SteadyTime(6 * (now - began));
}

int rank = 0;
std::filesystem::path dir;

void note(const std::string& line) {
  std::ofstream(dir / ("notes" + std::to_string(rank)), std::ios::app) << line << '\n';
}

std::string contents(const std::filesystem::path& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

void wait_for_text(const std::filesystem::path& path, const std::string& text) {
  while (contents(path).find(text) == std::string::npos) std::this_thread::sleep_for(10ms);
}

Logger open(Options options = {.timeout = endless}, MPI_Comm comm = MPI_COMM_WORLD) {
  if (options.dir.empty()) options.dir = dir / "run";
  options.every = 1;
  options.console = false;
  MPI_Barrier(comm);
  if (options.timeout != short_timeout) return Logger(options, rankmeter::mpi(comm));
  rankmeter::detail::Backends backends = rankmeter::detail::default_backends();
  backends.clock.peer_timeouts = troubled_time;
  return rankmeter::detail::Access::open(options, rankmeter::mpi(comm), backends);
}

void train(Logger& log, int first, int last) {
  for (int step = first; step <= last; ++step) {
    log.write("x", rank + 1);
    log.step(step);
  }
}

/// Steps 1 to 3, which are on disk when this returns.
void start_well(Logger& log) {
  train(log, 1, 3);
  wait_for_text(dir / "run/metrics.jsonl", "\"step\":3");
}

void close(Logger& log) {
  log.close();
  note(log.health().connected ? "connected" : "alone");
}

void killed() {
  Logger log = open({.timeout = short_timeout});
  start_well(log);
  begin_trouble();
  if (rank == 2) std::raise(SIGKILL);
  train(log, 4, 6);
  close(log);
  _exit(0);  // MPI_Finalize would wait for the dead.
}

void killed_with_the_job() {
  Logger log = open();
  start_well(log);
  if (rank == 2) std::raise(SIGKILL);
  train(log, 4, 6);
  close(log);
}

/// Rank 2 is stopped until the primary has trained to the end, and if `too_long`, has closed.
void stopped(bool too_long) {
  Logger log = open({.timeout = too_long ? short_timeout : endless});
  int pid = getpid();
  MPI_Bcast(&pid, 1, MPI_INT, 2, MPI_COMM_WORLD);
  start_well(log);
  begin_trouble();
  if (rank == 2) std::raise(SIGSTOP);
  train(log, 4, 6);
  if (rank == 0) {
    wait_for_text("/proc/" + std::to_string(pid) + "/stat", ") T ");
    if (too_long) log.close();
    kill(pid, SIGCONT);
  }
  close(log);
}

void never_flushes() {
  Logger log = open({.timeout = short_timeout});
  MPI_Barrier(MPI_COMM_WORLD);
  begin_trouble();
  if (rank == 3) {
    wait_for_text(dir / "notes0", "\n");
  } else {
    train(log, 1, 6);
  }
  close(log);
}

void flushes_alone() {
  Logger log = open();
  train(log, 1, 3);
  if (rank == 0) log.flush(3);
  train(log, 4, 6);
  close(log);
}

void runs_out_of_data() {
  Logger log = open();
  train(log, 1, rank == 0 ? 3 : 6);
  close(log);
}

void throws() {
  try {
    Logger log = open();
    start_well(log);
    if (rank == 1) throw std::bad_alloc();
    train(log, 4, 4);
    wait_for_text(dir / "notes1", "left");
    train(log, 5, 6);
    close(log);
  } catch (const std::bad_alloc&) {
    note("left");
  }
}

/// Rank `late` pauses before step 4 until the others have given it up.
void returns(int late) {
  Logger log = open({.timeout = short_timeout});
  start_well(log);
  MPI_Barrier(MPI_COMM_WORLD);
  begin_trouble();
  if (rank == late) wait_for_text(dir / "run/metrics.jsonl", "\"lost\"");
  int step = 4;
  for (int whole = 0; whole == 0; ++step) {
    log.write("x", rank + 1);
    whole = log.flush(step).result().partial ? 0 : 1;
    end_trouble();
    MPI_Allreduce(MPI_IN_PLACE, &whole, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    std::this_thread::sleep_for(20ms);
  }
  close(log);
}

/// Rank 1 writes a NaN in mid-window, and the process ends at once.
void dies_of_a_nan(const std::function<void()>& end) {
  Logger log({.dir = dir / "run", .every = 50, .console = false}, rankmeter::mpi(MPI_COMM_WORLD));
  for (int step = 1; step <= 99; ++step) {
    log.note("batch " + std::to_string(step));
    log.write("loss", rank == 1 && step == 99 ? std::nan("") : 1);
    if (rank == 1 && step == 99) end();
    log.step(step);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

void raises() {
  Logger log = open({.timeout = endless, .on_nonfinite = rankmeter::OnNonfinite::raise});
  int step = 1;
  try {
    for (; step <= 6; ++step) {
      log.write("x", rank == 3 && step == 2 ? std::nan("") : 1);
      log.step(step);
      MPI_Barrier(MPI_COMM_WORLD);  // The trainer's own collective, in which none may be left.
    }
  } catch (const rankmeter::NonFiniteError&) {
    const bool on_disk = contents(dir / "run/alerts.jsonl").find("\"x\"") != std::string::npos;
    note("step " + std::to_string(step) + (on_disk ? " on disk" : " not on disk"));
  }
}

void healthy() {
  Logger log = open();
  train(log, 1, 6);
  close(log);
}

void finalises_first() {
  Logger log = open();
  train(log, 1, 6);
  log.write("left over", rank + 1);
  MPI_Finalize();
  close(log);
}

void exits() {
  std::atexit([] { MPI_Finalize(); });
  Logger log = open();
  train(log, 1, 6);
  log.write("left over", rank + 1);
  MPI_Barrier(MPI_COMM_WORLD);
  std::exit(0);
}

void in_two_groups() {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  Logger log = open({.dir = dir / (rank % 2 == 0 ? "run" : "odd"), .timeout = endless}, half);
  MPI_Comm_free(&half);
  train(log, 1, 6);
  close(log);
}

void forks() {
  Logger log = open();
  const rankmeter::Meter meter = log.meter("x");
  for (int step = 1; step <= 6; ++step) {
    train(log, step, step);
    const pid_t child = fork();
    if (child == 0) {
      meter.write(1000);
      log.write("from the child", 1);
      log.timer("t").stop();
      (void)log.flush(99).result();
      if (step % 2 == 0) log.close();
      if (step % 3 == 0) [[maybe_unused]]
        const Logger destroyed = std::move(log);
      std::exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (status != 0) note("the child failed");
  }
  close(log);
}

void note_failure_of(const std::function<void()>& construct) {
  try {
    construct();
  } catch (const std::runtime_error& error) {
    note(error.what());
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, std::function<void()>> scenarios = {
      {"killed", killed},
      {"killed_with_the_job", killed_with_the_job},
      {"stopped_briefly", [] { stopped(false); }},
      {"stopped_too_long", [] { stopped(true); }},
      {"never_flushes", never_flushes},
      {"flushes_alone", flushes_alone},
      {"runs_out_of_data", runs_out_of_data},
      {"throws", throws},
      {"returns", [] { returns(2); }},
      {"primary_returns", [] { returns(0); }},
      {"nan_and_throw",
       [] { dies_of_a_nan([] { throw std::domain_error("nobody catches it"); }); }},
      {"nan_and_exit", [] { dies_of_a_nan([] { std::exit(1); }); }},
      {"raises", raises},
      {"single", healthy},
      {"funneled", healthy},
      {"serialized", healthy},
      {"multiple", healthy},
      {"finalises_first", finalises_first},
      {"exits", exits},
      {"in_two_groups", in_two_groups},
      {"forks", forks},
      {"unwritable", [] { note_failure_of([] { open({.dir = "/dev/null/run"}); }); }},
      {"no_communicator", [] { note_failure_of([] { const Logger log({.dir = dir / "run"}); }); }},
  };
  const std::string name = argv[1];
  dir = argv[2];
  const std::map<std::string, int> levels = {{"single", MPI_THREAD_SINGLE},
                                             {"funneled", MPI_THREAD_FUNNELED},
                                             {"serialized", MPI_THREAD_SERIALIZED}};
  int level = levels.contains(name) ? levels.at(name) : MPI_THREAD_MULTIPLE;
  MPI_Init_thread(&argc, &argv, level, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  scenarios.at(name)();
  int finalised = 0;
  MPI_Finalized(&finalised);
  if (finalised == 0) MPI_Finalize();
}
