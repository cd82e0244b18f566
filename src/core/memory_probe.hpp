#pragma once

#include <functional>
#include <future>
#include <memory>

#include "core/sink_queue.hpp"

namespace rankmeter::detail {

/// Asks an allocator for its figures. That is not our code, so like a sink it runs on a thread of
/// its own, where it can throw or hang and harm nobody. For one thread at a time.
class MemoryProbe {
 public:
  MemoryProbe(std::function<GpuMemory(int)> read, std::shared_ptr<Diagnostics> diagnostics);
  ~MemoryProbe();

  /// Empty if the call fails, takes longer than `timeout`, or an earlier one has still not ended.
  GpuMemory read(int device, Seconds timeout);

 private:
  struct Reader;

  SinkQueue queue_;
  std::future<GpuMemory> answer_;
};

}  // namespace rankmeter::detail
