// The order between the logger's work on different streams.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "cuda/api/resources.hpp"
#include "kernels/cuda/many.hpp"

namespace rankmeter::detail::cuda {

/// Writes on different streams do not wait for each other. A fence, such as a flush, follows all
/// earlier ones and precedes all later ones. Only streams wait, never the host. Not thread-safe,
/// and not for a stream that is capturing.
///
/// Each write records an event at once. By the time of the fence its stream may be destroyed, or
/// capturing, or the default stream of another thread.
class Lanes {
 public:
  /// Past this many streams, a new one takes over the idlest one's lane and waits for its work.
  static constexpr std::size_t count = 16;

  /// It queues work on `own_stream`, which must end before the first write.
  Lanes(int max_blocks, cudaStream_t own_stream);

  /// Calls `queue(scratch)`, whose work on `stream` has that `Scratch` to itself. It is enough for
  /// any launch of `max_blocks`.
  template <typename Queue>
  void write(cudaStream_t stream, Queue&& queue) {
    Lane& lane = enter(stream);
    queue(lane.scratch);
    leave(lane, stream);
  }

  template <typename Queue>
  void fence(cudaStream_t stream, Queue&& queue) {
    Lane& lane = enter(stream);
    join(lane, stream);
    queue();
    publish(lane, stream);
  }

  /// Waits until all that work has ended.
  void synchronize() const noexcept;
  /// The events that follow all that work. They stay the same, and any thread may query them.
  [[nodiscard]] std::vector<const Event*> events() const;

 private:
  struct Lane {
    std::optional<unsigned long long> stream_id;  // Unlike a handle, never reused.
    Event last_write;
    Scratch scratch;
    std::uint64_t used_at = 0;
    bool unfenced = false;  // Written since the last fence.
    bool stale = false;     // Its stream has yet to wait for the last fence.
  };

  Lane& enter(cudaStream_t stream);
  static void leave(Lane& lane, cudaStream_t stream);
  void join(const Lane& own, cudaStream_t stream);
  void publish(const Lane& own, cudaStream_t stream);

  DeviceMemory<Partial> partials_;
  DeviceMemory<Progress> progress_;
  std::array<Lane, count> lanes_;
  Event last_fence_;
  std::uint64_t uses_ = 0;
};

}  // namespace rankmeter::detail::cuda
