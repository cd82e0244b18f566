// The real back ends. A program that gives doubles for them does not link this file, nor them.
#include <utility>

#include "cuda/backend.hpp"
#include "presets/sinks.hpp"
#include "runtime/access.hpp"
#include "sinks/console/terminal.hpp"
#include "window/exchange.hpp"

namespace rankmeter {

detail::Backends detail::default_backends() {
  const auto built_in_sinks = [](const Options& options, std::shared_ptr<Diagnostics> diagnostics) {
    return open_sinks(options, std::move(diagnostics), presets::sink_setup(options));
  };
  const auto use_nccl = [](Exchange& exchange) -> std::optional<std::string> {
    ReducerChoice choice = connect_nccl(exchange.reducer_parts());
    if (!choice.reducer) return std::move(choice.obstacle);
    exchange.use(std::move(choice.reducer));
    return std::nullopt;
  };
  return {.open_sinks = built_in_sinks,
          .devices = cuda_backend(),
          .use_nccl = use_nccl,
          .print_warning = print_warning};
}

Logger::Logger(Options options, std::shared_ptr<Communicator> communicator)
    : Logger(detail::Access::open(std::move(options), std::move(communicator),
                                  detail::default_backends())) {}

}  // namespace rankmeter
