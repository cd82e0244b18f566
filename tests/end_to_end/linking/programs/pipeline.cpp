// A pipeline of two stages on four ranks, under plain MPI_Init, as docs/guides/launching.md has it.
// World rank 3 writes a NaN. The argument is "job" for one logger, "stages" for one to each stage,
// or "clash" for those in one folder.
#include <cmath>
#include <rankmeter/mpi.hpp>
#include <string>

int main(int /*argc*/, char** argv) {
  MPI_Init(nullptr, nullptr);
  const std::string loggers = argv[1];
  int world_rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  const int stage = world_rank / 2;
  const std::string name = "stage" + std::to_string(stage);
  MPI_Comm replicas = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, stage, world_rank, &replicas);

  rankmeter::Logger log({.dir = loggers == "stages" ? "run/" + name : "run", .every = 1},
                        rankmeter::mpi(loggers == "job" ? MPI_COMM_WORLD : replicas));
  for (int step = 1; step <= 3; ++step) {
    double activation = step;
    if (stage == 0) {
      MPI_Ssend(&activation, 1, MPI_DOUBLE, world_rank + 2, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(&activation, 1, MPI_DOUBLE, world_rank - 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    log.write(name + "/activation", world_rank == 3 && step == 2 ? NAN : activation + 10 * stage);
    log.step(step);
  }
  log.close();
  MPI_Comm_free(&replicas);
  MPI_Finalize();
}
