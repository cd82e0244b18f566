// Usage: mpiexec -n 4 readback_job DIR. Scenarios that break other loggers; test_readback.py holds
// their right results.
#include <cmath>
#include <cstdint>
#include <vector>

#include "support/job.hpp"
#include "support/memory.hpp"

namespace {

using rankmeter::Logger;
using rankmeter::testing::place;
using Floats = std::vector<float>;

constexpr float inf = HUGE_VALF;
const float not_a_number = std::nanf("");

/// One window, which ends three steps after `start`.
void play(Logger& log, std::int64_t start) {
  const auto on = [&](int rank, const char* name, const rankmeter::Value& value,
                      double weight = 1) {
    if (log.rank() == rank) log.write(name, value, weight);
  };
  for (int i = 1; i <= 3; ++i) {
    const auto x = static_cast<float>(i);
    on(0, "both", place(x));
    on(1, "both", place(10 * x));
    if (log.rank() == 0) {
      log.meter("tokens", {.kind = rankmeter::Kind::sum}).write(place(std::vector{1 << 30}));
    }
    on(1, "nan_once", place(i == 2 ? not_a_number : x));
    log.step(start + i);
  }
  on(0, "loss", place(1.0F));
  on(0, "acc", place(0.5F));
  on(1, "loss", place(3.0F));
  on(0, "even", place(std::vector{0.5}));
  on(1, "odd", place(std::vector{0.7}));
  on(0, "a", place(1.0F));
  on(0, "b", place(10.0F));
  on(1, "b", place(20.0F));
  on(1, "a", place(3.0F));
  on(0, "weighted", place(0.25F), 12);
  on(1, "weighted", place(0.75F), 4);
  on(2, "stage_loss", place(2.0F));
  on(3, "stage_loss", place(4.0F));
  on(0, "lr", place(std::vector{4e-6}));
  on(0, "nan_on_primary", place(not_a_number));
  on(1, "nan_on_primary", place(1.0F));
  on(3, "only_inf", place(inf));

  const std::int64_t step = start + 3;
  if (log.rank() == 2) {
    log.histogram("h/all_nan", place(Floats{not_a_number, not_a_number}), step);
    log.histogram("h/some_nan", place(Floats{1, not_a_number, 3}), step);
    log.histogram("h/inf", place(Floats{1, inf}), step);
    log.histogram("h/plain", place(Floats{1, 2, 3}), step);
    const std::vector<std::uint16_t> one_and_131072 = {0x3F80, 0x4800};
    log.histogram("h/bfloat16", place(one_and_131072.data(), rankmeter::DType::bfloat16, 2), step);
  }
  if (log.rank() == 0) log.histogram("h/shards", place(Floats{1, 2}), step);
  if (log.rank() == 3) log.histogram("h/shards", place(Floats{3, 4}), step);
  log.flush(step);
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  rankmeter::testing::set_up_memory(rank);
  Logger log = rankmeter::testing::open_job({.dir = argv[1]});
  // The names are new in the first window, and on NCCL by the last.
  for (std::int64_t window = 0; window < 6; ++window) play(log, 3 * window);
  log.close();
  MPI_Finalize();
}
