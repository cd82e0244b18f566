// Runs the README's C++ example, with a trainer whose loss is its rank.
#include <mpi.h>

#include "support/memory.hpp"

struct Trainer {
  const float* d_loss = nullptr;
  rankmeter::Stream stream = nullptr;
  int batch_size = 32;
  double accuracy = 0;

  void step() { accuracy = 0.5; }
};

#include "readme_example.inc"

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  rankmeter::testing::set_up_memory(rank);
  const rankmeter::View loss = rankmeter::testing::place(static_cast<float>(rank));
  Trainer trainer{.d_loss = static_cast<const float*>(loss.data), .stream = loss.stream};
  train(trainer);
  MPI_Finalize();
}
