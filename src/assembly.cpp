// The one place where the core meets its back ends.
#include <utility>

#include "core/access.hpp"
#include "cuda/open_device.hpp"
#include "sinks/open_sinks.hpp"

namespace rankmeter {

detail::Backends detail::default_backends() {
  return {.open_sinks = open_sinks,
          .open_device = open_cuda_device,
          .locate_memory = locate_cuda_memory,
          .identify_device = identify_cuda_device,
          .is_capturing = is_cuda_capturing,
          .ignore_captures = ignore_cuda_captures,
          .print_warning = print_warning};
}

Logger::Logger(Options options, std::shared_ptr<Communicator> communicator)
    : Logger(detail::Access::open(std::move(options), std::move(communicator),
                                  detail::default_backends())) {}

}  // namespace rankmeter
