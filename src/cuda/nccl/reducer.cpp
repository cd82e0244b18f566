// The `Reducer` that all-reduces a window through NCCL, on the stream of its flush.
#include "window/reducer.hpp"

#include <fmt/format.h>

#include <array>
#include <atomic>
#include <cassert>
#include <utility>

#include "base/interruption.hpp"
#include "cuda/backend.hpp"
#include "cuda/locked_accumulator.hpp"
#include "cuda/nccl/ranks.hpp"
#include "cuda/nccl/watchdog.hpp"

namespace rankmeter::detail {
namespace cuda {
namespace {

class NcclReducer final : public Reducer {
 public:
  /// `shared` says that the peers' own all-reduces go through that communicator too.
  NcclReducer(const Parts& parts, std::shared_ptr<Nccl> nccl, bool shared)
      : parts_(parts),
        nccl_(std::move(nccl)),
        shared_(shared),
        watchdog_(parts.device_limit, parts.peer_limit) {
    rosters_.fill(std::make_shared<Roster>());
  }
  ~NcclReducer() override { nccl_->abort(); }

  [[nodiscard]] Transport transport() const override {
    return fell_back_ && !shared_ ? Transport::host : Transport::nccl;
  }
  [[nodiscard]] std::size_t window_limit(Slot slots) const override {
    return connected_ ? nccl_window_limit : host_->window_limit(slots);
  }

  void launch(Window& window, const FlushRequest& request) override {
    assert(window.number && request.first == 0 && "NCCL carries whole, collective windows only");
    if (!connected_ && !nccl_->is_alive()) return host_->launch(window, request);
    // The peers have set a shared one up again, and launch on a stream of their own. The wait for
    // these rows puts that behind the trainer's collectives, even if nothing was written there.
    if (!connected_) return flush_device(parts_, window, request, flush_rows);
    window.roster = roster_after(*window.number);
    const NcclPart part{*nccl_,
                        own_header(window, parts_.peers.rank(), parts_.names.any_unagreed()),
                        *window.roster, window.rows, window.sender};
    flush_device(parts_, window, request, [&](Device& device, const FlushRequest& slots) {
      return LockedAccumulator::of(device).flush(slots, &part);
    });
    if (window.device.reduced) watchdog_.watch(window.device, *nccl_);
  }

  // A flush follows the trainer's collectives because it is on their stream. By the close that
  // stream may be gone, so this waits for the whole device.
  bool prepare_to_close(Role role, Worker& in_flight) override {
    const WaitLimit& peers = parts_.peer_limit;
    // Our own all-reduces come first, each with a timeout of its own.
    while (!in_flight.wait_below(1, after(Seconds(0.01))) && !peers.ended()) {
      Interruptible::poll();
    }
    if (!(shared_ ? nccl_->is_alive() : connected_.load()) || peers.ended()) return false;
    // Ranks that had nothing to wait for must still be there when this is over.
    const WaitLimit limit =
        peers.with_timeout(role == Role::leaving ? exit_grace / 5 : peers.timeout() / 2);
    parts_.device.attempt([&](Device& device) {
      // If it fails, so does the flush.
      const std::future<void> idle = LockedAccumulator::of(device).context().synchronize();
      const bool ended = limit.wait([&](auto slice) {
        return idle.wait_for(slice) == std::future_status::ready || peers.ended();
      });
      if (ended || role == Role::leaving) return;
      parts_.diagnostics.warn(
          "the logger closes while earlier work on the GPU has not ended, most likely a collective "
          "that waits for another rank");
    });
    return true;
  }

  Reduction reduce(Window& window, const LocalValues& local) override {
    if (!connected_) {
      fell_back_ = true;
      return host_->reduce(window, local);
    }
    if (window.device_lost || !window.device.reduced) {
      throw TransportError(fmt::format(
          "the GPU of rank {} {}", parts_.peers.rank(),
          parts_.device.failed()
              ? "failed"
              : "did not answer, most likely behind a collective that waits for another rank"));
    }
    return await(*window.device.reduced, parts_.peer_limit, nccl_and_peers);
  }

  void end_window(std::uint64_t number) override {
    if (connected_) roster_after(number) = parts_.names.roster();
  }

  void disconnect() noexcept override {
    connected_ = false;
    nccl_->abort();
  }

  void stop() override { watchdog_.stop(); }

 private:
  /// NCCL needs equal lengths at launch. So a window carries the roster as it stood
  /// `nccl_window_limit` windows before it, which every rank is sure to have. That earlier window
  /// has the same place in this ring, and has ended before this one is let in.
  std::shared_ptr<const Roster>& roster_after(std::uint64_t window) {
    return rosters_[window % nccl_window_limit];
  }

  Parts parts_;
  std::shared_ptr<Nccl> nccl_;
  bool shared_;
  /// Takes over after an abort. A new NCCL communicator would have to be made and checked while the
  /// trainer launches collectives of its own, which can deadlock.
  std::unique_ptr<Reducer> host_ = host_reducer(parts_);
  std::array<std::shared_ptr<const Roster>, nccl_window_limit> rosters_;
  std::atomic<bool> connected_ = true;
  std::atomic<bool> fell_back_ = false;
  NcclWatchdog watchdog_;
};

}  // namespace
}  // namespace cuda

ReducerChoice connect_nccl(const Reducer::Parts& parts) {
  if (const auto* ranks = dynamic_cast<const cuda::NcclRanks*>(parts.peers.communicator())) {
    return {.reducer = std::make_unique<cuda::NcclReducer>(parts, ranks->nccl(), true)};
  }
  cuda::LockedAccumulator& accumulator = cuda::LockedAccumulator::of(parts.device.opened());
  auto nccl = std::make_shared<cuda::Nccl>(accumulator.context());
  if (auto obstacle = accumulator.connect(*nccl, parts.peers, parts.peer_limit.timeout())) {
    return {.obstacle = std::move(*obstacle)};
  }
  return {.reducer = std::make_unique<cuda::NcclReducer>(parts, std::move(nccl), false)};
}

}  // namespace rankmeter::detail
