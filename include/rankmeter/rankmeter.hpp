// The whole interface, with no CUDA, MPI, protobuf, spdlog or torch header behind it.
// <rankmeter/mpi.hpp>, <rankmeter/nccl.hpp> and <rankmeter/torch.hpp> connect it to those.
#pragma once

#include "rankmeter/logger.hpp"   // IWYU pragma: export
#include "rankmeter/meter.hpp"    // IWYU pragma: export
#include "rankmeter/options.hpp"  // IWYU pragma: export
#include "rankmeter/report.hpp"   // IWYU pragma: export
#include "rankmeter/sink.hpp"     // IWYU pragma: export
#include "rankmeter/view.hpp"     // IWYU pragma: export
