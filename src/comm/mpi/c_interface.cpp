#include "rankmeter/mpi.hpp"
// It must follow mpi.h.
#include "c/communicator.hpp"

rankmeter_communicator_t* rankmeter_mpi(MPI_Comm comm) {
  return rankmeter::detail::c::communicator_from(
      [comm](rankmeter::Seconds /*timeout*/) { return rankmeter::mpi(comm); });
}
