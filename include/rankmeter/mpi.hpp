// Ranks from MPI. Link `rankmeter::mpi`.
#pragma once

#include "rankmeter/detail/language.hpp"
#ifdef RANKMETER_DETAIL_LANGUAGE_FITS

#include <mpi.h>

#include <memory>

#include "rankmeter/logger.hpp"

namespace rankmeter {

/// Collective over `comm`, of which it takes a duplicate, so that its traffic never mixes with the
/// trainer's. Below `MPI_THREAD_MULTIPLE`, each flush waits for the other ranks. A logger that is
/// still open closes at the start of `MPI_Finalize`.
std::shared_ptr<Communicator> mpi(MPI_Comm comm);

}  // namespace rankmeter

#endif
