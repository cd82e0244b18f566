#include "progress/gpu_memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace rankmeter::detail {

GpuMemoryProbe::GpuMemoryProbe(const Options& options, const DeviceBackend& backend,
                               DeviceLink& device, std::shared_ptr<Diagnostics> diagnostics)
    : device_(device),
      diagnostics_(std::move(diagnostics)),
      users_figures_(options.gpu_memory != nullptr),
      timeout_(std::min(exit_grace, options.timeout / 4)),  // The other ranks wait meanwhile.
      ignore_captures_(backend.ignore_captures) {
  std::function<GpuMemory(int)> read = backend.allocator_memory;
  if (users_figures_) read = [own = options.gpu_memory](int /*device*/) { return own(); };
  if (read) allocator_ = std::make_shared<const decltype(read)>(std::move(read));
}

GpuMemoryProbe::~GpuMemoryProbe() {
  // The other ranks may be counting their own grace, so a call that hangs gets no second one.
  const bool unanswered = answer_.valid() && !answered_by(SteadyTime());
  if (worker_.stop(after(exit_grace, unanswered ? asked_ : steady_now()))) return;
  ++diagnostics_->sink_errors;
  diagnostics_->warn("gpu_memory is stuck, and was left behind");
}

GpuMemory GpuMemoryProbe::read() {
  const std::optional<int> index = device_.index();
  if (!index && !users_figures_) return {};
  if (allocator_) {
    const GpuMemory figures = ask_allocator(index.value_or(no_device));
    if (users_figures_ || figures.reserved_bytes) return figures;
  }
  try {
    if (device_.get() != nullptr && !device_.failed()) return device_.get()->monitor->memory();
  } catch (const std::exception& error) {
    ++diagnostics_->sink_errors;
    diagnostics_->warn_once("gpu memory",
                            fmt::format("cannot read the GPU's memory use: {}", error.what()));
  }
  return {};
}

GpuMemory GpuMemoryProbe::ask_allocator(int device) {
  if (answer_.valid() && !answered_by(SteadyTime())) return {};
  asked_ = steady_now();
  auto answer = std::make_shared<std::promise<GpuMemory>>();
  answer_ = answer->get_future();
  worker_.push([answer, device, allocator = allocator_, diagnostics = diagnostics_,
                ignore_captures = ignore_captures_] {
    // cudaMallocAsync's figures come from a call that would break a capture in torch's default
    // mode.
    ignore_captures();
    GpuMemory figures;
    if (const auto failure = failure_of([&] { figures = (*allocator)(device); })) {
      ++diagnostics->sink_errors;
      diagnostics->warn_once("gpu_memory failed",
                             fmt::format("gpu_memory failed: {}. Training and the sinks go on; "
                                         "health() counts further failures",
                                         printable(*failure)));
    }
    answer->set_value(figures);
  });
  if (answered_by(after(timeout_, asked_))) return answer_.get();
  if (users_figures_) {  // The driver stands in for a framework's allocator.
    diagnostics_->warn_once("gpu_memory late",
                            fmt::format("gpu_memory did not answer within {:g} s. Reports lack "
                                        "the GPU's memory use until it answers in time",
                                        timeout_.count()));
  }
  return {};
}

bool GpuMemoryProbe::answered_by(SteadyTime deadline) const {
  return answer_.wait_until(deadline) == std::future_status::ready;
}

}  // namespace rankmeter::detail
