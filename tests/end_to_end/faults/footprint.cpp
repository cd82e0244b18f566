// Usage: mpiexec -n 2 footprint DIR. Rank 0 prints, as JSON, how much the heap grows in a long run
// and what share of a core the logger takes when it has nothing to do.
#include <malloc.h>

#include <cstdio>
#include <ctime>
#include <filesystem>
#include <thread>

#include "rankmeter/mpi.hpp"
#include "runtime/access.hpp"

namespace {

using namespace std::chrono_literals;

long heap_bytes(rankmeter::Logger& log) {
  rankmeter::detail::Access::drain(log, 10min);
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  return static_cast<long>(heap.uordblks + heap.hblkhd);
}

double core_share_while_sleeping() {
  std::this_thread::sleep_for(500ms);
  const std::clock_t cpu = std::clock();
  const auto start = std::chrono::steady_clock::now();
  std::this_thread::sleep_for(2s);
  const rankmeter::Seconds passed = std::chrono::steady_clock::now() - start;
  return static_cast<double>(std::clock() - cpu) / CLOCKS_PER_SEC / passed.count();
}

/// The heap's growth over that many flushes, of 100 writes each, after a warm-up.
long growth(rankmeter::Logger& log, std::int64_t flushes) {
  const rankmeter::Meter meter = log.meter("x");
  long before = 0;
  for (std::int64_t step = 1; step <= 1000 + flushes; ++step) {
    for (int i = 0; i < 100; ++i) meter.write(i);
    log.step(step);
    if (step == 1000) before = heap_bytes(log);
  }
  return heap_bytes(log) - before;
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  const std::filesystem::path dir = argv[1];
  rankmeter::Logger log({.dir = dir / "pair", .every = 1, .console = false},
                        rankmeter::mpi(MPI_COMM_WORLD));
  const long pair = growth(log, 4000);
  if (log.is_primary()) {
    const double idle = core_share_while_sleeping();
    log.flush(5000);
    const double waiting = core_share_while_sleeping();
    rankmeter::Logger solo({.dir = dir / "solo", .every = 1, .console = false},
                           rankmeter::mpi(MPI_COMM_SELF));
    std::printf(R"({"idle": %g, "waiting": %g, "pair_growth": %ld, "solo_growth": %ld})", idle,
                waiting, pair, growth(solo, 100'000));
    std::filesystem::create_directory(dir / "done");
  }
  while (!std::filesystem::exists(dir / "done")) std::this_thread::sleep_for(50ms);
  log.close();
  MPI_Finalize();
}
