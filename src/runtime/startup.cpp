#include "runtime/startup.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "comm/launcher.hpp"

namespace rankmeter::detail {
namespace {

void require(bool holds, std::string_view message) {
  if (!holds) throw std::invalid_argument(std::string(message));
}

/// Why NCCL cannot join these devices, if it cannot. A rank without one has an empty identity.
std::optional<std::string> obstacle(const std::vector<std::string>& identities) {
  std::map<std::string_view, std::size_t> owners;
  for (std::size_t rank = 0; rank < identities.size(); ++rank) {
    if (identities[rank].empty()) {
      return fmt::format(
          "rank {} has no device; select it before you make the logger, or pass "
          "`device`",
          rank);
    }
    if (const auto [owner, added] = owners.emplace(identities[rank], rank); !added) {
      return fmt::format("ranks {} and {} share a GPU", owner->second, rank);
    }
  }
  return std::nullopt;
}

/// Collective. Throws unless the options that steer the exchange are the same on every rank.
void compare_options(Peers& peers, const Options& options, std::int64_t every) {
  const std::map<std::string_view, double> mine = {
      {"every", every},
      {"on_nonfinite", static_cast<int>(options.on_nonfinite)},
      {"slow_ratio", options.slow_ratio},
      {"transport", static_cast<int>(options.transport)}};
  std::vector<double> extremes;
  for (const auto& [name, value] : mine) extremes.insert(extremes.end(), {value, -value});
  extremes = peers.all_reduce({.maxima = extremes}).maxima;
  auto extreme = extremes.begin();
  for (const auto& [name, value] : mine) {
    require(extreme[0] == -extreme[1],
            fmt::format("{} differs between ranks; give every rank the same", name));
    extreme += 2;
  }
}

/// Collective. Runs `action`; if it throws on any rank, every rank throws `std::runtime_error`.
void on_all_ranks(Peers& peers, const std::function<void()>& action) {
  std::string failure;
  try {
    action();
  } catch (const std::exception& error) {
    if (peers.size() == 1) throw;
    failure = fmt::format("{} (on rank {})", error.what(), peers.rank());
  }
  failure = peers.first(failure);
  if (!failure.empty()) throw std::runtime_error(failure);
}

/// Collective. Opens each rank's device, if it has one yet, and connects NCCL if that is wanted.
void open_devices(Runtime& runtime, const Options& options) {
  Peers& peers = runtime.peers;
  DeviceLink& link = runtime.device;
  const bool demanded = options.transport == Transport::nccl;
  const bool wanted = demanded || (options.transport == Transport::automatic && peers.size() > 1);
  const auto given =
      peers.communicator() != nullptr ? peers.communicator()->device() : std::nullopt;
  on_all_ranks(peers, [&] {
    if (given && options.device.value_or(*given) != *given) {
      throw std::invalid_argument(
          fmt::format("device is {}, but the NCCL communicator is on device {}; leave device out",
                      *options.device, *given));
    }
    link.open(given ? given : options.device);
  });
  std::optional<std::string> reason;
  if (!given) reason = wanted ? obstacle(peers.gather(link.identity())) : "";
  // A framework that has made no context says 0 whether or not the trainer chose it. If that gives
  // every rank a GPU of its own, it was chosen.
  if (!reason) on_all_ranks(peers, [&] { link.open_selected(); });

  std::string warning = link.unusable();
  if (!warning.empty() && peers.size() > 1) {
    warning = fmt::format("on rank {} ({}), {}", peers.rank(), host_name(), warning);
  }
  warning = peers.first(warning);
  if (!warning.empty()) reason = warning;

  if (!reason) {
    if (peers.size() == 1) return;  // There is nothing to all-reduce.
    reason = runtime.backends.use_nccl(runtime.exchange);
    if (!reason) return;
    warning = fmt::format("NCCL cannot be used, so flushes go over the host: {}", *reason);
  }
  if (demanded) {
    throw std::runtime_error(
        fmt::format("transport is nccl, but NCCL cannot be used: {}", *reason));
  }
  runtime.nccl_obstacle = *reason;
  if (!warning.empty() && peers.rank() == 0) runtime.diagnostics->warn(warning);
}

}  // namespace

void check_options(const Options& options, const Communicator* communicator) {
  require(options.timeout > Seconds::zero(), "timeout must be a positive number of seconds");
  require(options.stall_after.value_or(options.timeout) > Seconds::zero(),
          "stall_after must be a positive number of seconds, or infinity for never");
  require(options.slow_ratio > 1, "slow_ratio must be above 1, as 1.5 is for 50% slower");
  require(options.peak_flops.value_or(1) > 0 && std::isfinite(options.peak_flops.value_or(1)),
          "peak_flops must be a positive, finite number: one device's operations a second");
  require(options.total_steps.value_or(0) >= 0, "total_steps cannot be negative");
  require(options.resume_step.value_or(0) >= 0, "resume_step cannot be negative");
  require(!(options.spread && options.preset),
          "a preset keeps its logger's tags, so it cannot draw spread: leave one of them out");
  require(options.device.value_or(0) >= no_device, "device must be a CUDA device's index");
  require(std::ranges::count(options.sinks, nullptr) == 0, "sinks holds a null pointer");
  for (const auto& sink : options.sinks) {
    require(std::ranges::count(options.sinks, sink) == 1, "sinks holds the same sink twice");
  }
  if (communicator != nullptr) {
    require(communicator->size() <= wire::max_ranks, "a logger spans at most 1,048,576 ranks");
    require(!communicator->device() || options.transport != Transport::host,
            "transport is host, but an NCCL communicator has no way over the host; leave transport "
            "out, or take the ranks from MPI or c10d");
  } else if (const auto launch = find_launch(); launch && launch->size > 1) {
    throw std::runtime_error(fmt::format(
        "{} started this process as rank {} of {}{}, but the logger has no way to reach the "
        "others, and each would act as the primary. Give it a communicator: "
        "rankmeter::mpi(MPI_COMM_WORLD), rankmeter::nccl(comm), or one from <rankmeter/torch.hpp>. "
        "For a log of this process alone, use rankmeter::self()",
        launch->launcher, launch->rank, launch->size_is_known ? "" : "at least ", launch->size));
  }
}

void start_together(Runtime& runtime, const Options& options) {
  compare_options(runtime.peers, options, runtime.pacing.schedule->every());
  runtime.exchange.start_together();
  open_devices(runtime, options);
  Outlets::Sinks built_in;
  on_all_ranks(runtime.peers, [&] { built_in = runtime.outlets.open_files(options); });
  runtime.outlets.start(options, built_in);
}

}  // namespace rankmeter::detail
