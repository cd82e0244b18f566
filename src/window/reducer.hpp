// The seam to whatever all-reduces a window's rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/worker.hpp"
#include "comm/peers.hpp"
#include "rankmeter/options.hpp"
#include "window/agreed_names.hpp"
#include "window/local_values.hpp"

namespace rankmeter::detail {

/// Carries the one all-reduce of a steady flush: the header, and a row for each name of a roster.
/// Rarer collectives always go over `Peers`.
class Reducer {
 public:
  struct Parts {
    Peers& peers;
    const AgreedNames& names;
    DeviceLink& device;
    const WaitLimit& peer_limit;
    const WaitLimit& device_limit;
    Diagnostics& diagnostics;
  };
  virtual ~Reducer() = default;

  [[nodiscard]] virtual Transport transport() const = 0;

  // For the thread that flushes.

  /// How many windows of that many slots may be in flight.
  [[nodiscard]] virtual std::size_t window_limit(Slot slots) const = 0;
  /// Queues the device's part of the flush, if it has one, and sets `window.device`.
  virtual void launch(Window& window, const FlushRequest& request) = 0;
  /// Before the windows of a close, whose streams are not known. `in_flight` holds the earlier
  /// windows. Returns whether it has waited for all work on the device.
  virtual bool prepare_to_close(Role /*role*/, Worker& /*in_flight*/) { return false; }

  // For the background thread.

  /// Collective; waits. `window.roster` is set afterwards. Throws if the other ranks cannot be had.
  virtual Reduction reduce(Window& window, const LocalValues& local) = 0;
  /// Follows `reduce`, once that window has made its changes to the roster.
  virtual void end_window(std::uint64_t /*number*/) {}
  /// Sets free whatever still waits for other ranks. Any later `reduce` goes over the host.
  /// Idempotent.
  virtual void disconnect() noexcept {}

  /// After the last window: ends any thread of its own.
  virtual void stop() {}
};

/// A reducer, or else the reason why there can be none.
struct ReducerChoice {
  std::unique_ptr<Reducer> reducer{};
  std::string obstacle{};
};

/// The most windows that are in flight on the host.
inline constexpr std::size_t host_window_limit = 256;

/// The reducer that goes over `Peers`, from the background thread.
std::unique_ptr<Reducer> host_reducer(const Reducer::Parts& parts);

/// For a `launch`: calls `flush` with the slots of the request that have room on the device. If
/// the device fails, the window is marked as having lost its values there.
void flush_device(const Reducer::Parts& parts, Window& window, FlushRequest request,
                  const std::function<DeviceWindow(Device&, const FlushRequest&)>& flush);
/// Such a `flush`, which only brings the rows to the host.
DeviceWindow flush_rows(Device& device, const FlushRequest& slots);

}  // namespace rankmeter::detail
