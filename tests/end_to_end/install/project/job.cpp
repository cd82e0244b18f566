// Each rank logs its own number into the folder `run`.
#include <rankmeter/rankmeter.hpp>

#ifdef JOB_WITH_torch
#include <rankmeter/torch.hpp>
#else
#include <rankmeter/mpi.hpp>
#endif

namespace {

void job(std::shared_ptr<rankmeter::Communicator> ranks) {
  rankmeter::Logger log({.dir = "run", .every = 1}, std::move(ranks));
  log.write("rank", log.rank());
#ifdef JOB_WITH_torch
  log.write("rank", at::Tensor());  // Ignored, but it links the adapter.
#endif
  log.step(1);
  log.close();
}

}  // namespace

int main() {
#ifdef JOB_WITH_torch
  job(rankmeter::c10d_from_env());
#else
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  job(rankmeter::mpi(MPI_COMM_WORLD));
  MPI_Finalize();
#endif
}
