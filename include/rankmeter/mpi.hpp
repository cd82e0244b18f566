// Ranks from MPI. Link `rankmeter::mpi`.
#pragma once

#include "rankmeter/detail/language.hpp"
#ifdef RANKMETER_DETAIL_LANGUAGE_FITS

#include <mpi.h>

#include <memory>

#include "rankmeter/logger.hpp"

namespace rankmeter {

/// Takes the ranks from a duplicate of `comm`, so that the logger's traffic never mixes with the
/// trainer's. This call is collective over `comm`, and waits. Below `MPI_THREAD_MULTIPLE`, each
/// flush waits for the other ranks. A logger that is still open closes at the start of
/// `MPI_Finalize`.
std::shared_ptr<Communicator> mpi(MPI_Comm comm);

}  // namespace rankmeter

#endif
