#include "window/reducer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "window/header.hpp"

namespace rankmeter::detail {
namespace {

class HostReducer final : public Reducer {
 public:
  explicit HostReducer(const Parts& parts) : parts_(parts) {}

  [[nodiscard]] Transport transport() const override { return Transport::host; }

  [[nodiscard]] std::size_t window_limit(Slot slots) const override {
    if (!parts_.device.used()) return host_window_limit;
    return std::min(host_window_limit, parts_.device.opened().accumulator->window_limit(slots));
  }

  void launch(Window& window, const FlushRequest& request) override {
    if (parts_.device.used()) flush_device(parts_, window, request, flush_rows);
  }

  Reduction reduce(Window& window, const LocalValues& local) override {
    window.roster = parts_.names.roster();
    OwnHeader header = own_header(window, parts_.peers.rank(), parts_.names.any_unagreed());
    Reduction operands{std::vector<double>(wire::header_sums),
                       std::vector<double>(wire::header_maxima)};
    if (local.pack(*window.roster, operands) < local.rows().size()) announce_extras(header);
    std::ranges::copy(header.sums, operands.sums.begin());
    std::ranges::copy(header.maxima, operands.maxima.begin());
    return parts_.peers.all_reduce(std::move(operands));
  }

 private:
  Parts parts_;
};

}  // namespace

std::unique_ptr<Reducer> host_reducer(const Reducer::Parts& parts) {
  return std::make_unique<HostReducer>(parts);
}

DeviceWindow flush_rows(Device& device, const FlushRequest& slots) {
  return {.rows = device.accumulator->flush(slots)};
}

void flush_device(const Reducer::Parts& parts, Window& window, FlushRequest request,
                  const std::function<DeviceWindow(Device&, const FlushRequest&)>& flush) {
  request.end = std::min(request.end, parts.device.reserved());
  request.first = std::min(request.first, request.end);
  try {
    parts.device.attempt([&](Device& device) { window.device = flush(device, request); });
  } catch (const std::logic_error& error) {
    // Only an automatic close comes here during a capture, and it must go on.
    parts.diagnostics.warn_once("device",
                                fmt::format("the GPU's values were lost: {}", error.what()));
  }
  window.device_lost = !window.device.rows;
}

}  // namespace rankmeter::detail
