// Runs the C++ block of the page that its argument names, on the emulator. A rank's loss is its
// rank.
#include <cuda_runtime_api.h>
#include <mpi.h>

#include <map>
#include <string>

#include "support/memory.hpp"

struct Trainer {
  const float* d_loss = nullptr;
  rankmeter::Stream stream = nullptr;
  int batch_size = 32;
  double accuracy = 0;

  void step() { accuracy = 0.5; }
};

#include "README.inc"

namespace {

void readme(const float* d_loss, cudaStream_t stream) {
  Trainer trainer{.d_loss = d_loss, .stream = stream};
  train(trainer);
}

void reference(const float* d_loss, cudaStream_t stream) {
#include "cpp.inc"
}

void graphs(const float* d_loss, cudaStream_t stream) {
  rankmeter::Logger log({.dir = "runs/a"}, rankmeter::mpi(MPI_COMM_WORLD));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
#include "gpus.inc"
  log.close();
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  rankmeter::testing::set_up_memory(rank);
  const rankmeter::View loss = rankmeter::testing::place(static_cast<float>(rank));
  const std::map<std::string, decltype(&readme)> pages{
      {"README", readme}, {"cpp", reference}, {"gpus", graphs}};
  pages.at(argv[1])(static_cast<const float*>(loss.data), loss.stream);
  MPI_Finalize();
}
