#include "core/memory_probe.hpp"

namespace rankmeter::detail {

struct MemoryProbe::Reader final : Sink {
  explicit Reader(std::function<GpuMemory(int)> function) : read(std::move(function)) {}

  std::function<GpuMemory(int)> read;
};

MemoryProbe::MemoryProbe(std::function<GpuMemory(int)> read,
                         std::shared_ptr<Diagnostics> diagnostics)
    : queue_(std::make_shared<Reader>(std::move(read)), "gpu_memory", std::move(diagnostics)) {}

MemoryProbe::~MemoryProbe() {
  queue_.finish();
  queue_.wait(after(grace), grace);
}

GpuMemory MemoryProbe::read(int device, Seconds timeout) {
  const auto answered = [&](SteadyTime deadline) {
    return answer_.wait_until(deadline) == std::future_status::ready;
  };
  if (answer_.valid() && !answered(SteadyTime())) return {};
  auto answer = std::make_shared<std::promise<GpuMemory>>();
  answer_ = answer->get_future();
  queue_.push({.call = [answer, device](Sink& reader) {
    try {
      answer->set_value(static_cast<Reader&>(reader).read(device));
    } catch (...) {
      answer->set_value({});
      throw;
    }
  }});
  return answered(after(timeout)) ? answer_.get() : GpuMemory{};
}

}  // namespace rankmeter::detail
