// Ranks from NCCL, for a trainer that has neither MPI nor libtorch. It needs no nccl.h.
#pragma once

#include "rankmeter/detail/language.hpp"
#ifdef RANKMETER_DETAIL_LANGUAGE_FITS

#include <memory>

#include "rankmeter/logger.hpp"

struct ncclComm;

namespace rankmeter {

/// Takes the ranks from `comm`, which is an `ncclComm_t`. This call is collective over `comm`. It
/// waits for the GPU's earlier work, and runs one all-reduce on `comm` to set up a communicator of
/// its own. After that `comm` is not used, and may be destroyed. A wait that outlasts `timeout`
/// throws `std::runtime_error`, and may leave that all-reduce pending, so abort `comm` then.
///
/// The logger takes that communicator's GPU. NCCL is only launched from the thread that calls the
/// logger, so each flush waits for its stream and for the other ranks. See docs/guides/gpus.md.
std::shared_ptr<Communicator> nccl(ncclComm* comm, Seconds timeout = Seconds(300));

}  // namespace rankmeter

#endif
