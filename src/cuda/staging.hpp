// The memory through which results come back from the device, allocated ahead of time.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/locks.hpp"
#include "cuda/api/resources.hpp"
#include "meters/device.hpp"

namespace rankmeter::detail::cuda {

class Transfer;

/// Arenas of device memory, each with a pinned twin, that are lent out in ranges. It lives until
/// its last `Transfer` is gone. Thread-safe.
class Staging : public std::enable_shared_from_this<Staging> {
 public:
  Staging(const Context& context, std::size_t arena_bytes);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  /// Makes sure of an arena of that size.
  void reserve(std::size_t bytes);
  /// A range for work on `stream`. Allocates only if no arena has room.
  Transfer lend(std::size_t bytes, cudaStream_t stream);

  /// What a range of that size takes of an arena.
  static constexpr std::size_t footprint(std::size_t bytes) {
    constexpr std::size_t alignment = 256;
    return (bytes / alignment + 1) * alignment;
  }

 private:
  friend class Transfer;

  struct Arena {
    DeviceMemory<std::byte> device;
    PinnedMemory host;
    std::size_t bytes = 0;
    /// From where each free range ends to where it begins. They stay few, however many are lent.
    std::map<std::size_t, std::size_t> gaps{};
  };
  struct Range {
    Arena* arena = nullptr;
    std::size_t offset = 0;
    std::size_t bytes = 0;
    Event end;  // Of the work that uses it.
  };

  Arena& add_arena(std::size_t bytes) RANKMETER_REQUIRES(mutex_);
  std::optional<Transfer> lend_from(Arena& arena, std::size_t bytes, cudaStream_t stream)
      RANKMETER_REQUIRES(mutex_);
  void take_back(Range range);
  void reclaim() RANKMETER_REQUIRES(mutex_);

  Context context_;
  std::size_t arena_bytes_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Arena>> arenas_ RANKMETER_GUARDED_BY(mutex_);
  std::vector<Range> returned_ RANKMETER_GUARDED_BY(mutex_);  // Their work may still be running.
  std::vector<Event> spare_events_ RANKMETER_GUARDED_BY(mutex_);
};

/// A range of device memory and its pinned twin. It is reused once it has been dropped and its
/// download has ended. If that was never queued, because a call failed, it is never reused.
class Transfer {
 public:
  Transfer(Transfer&&) noexcept = default;
  Transfer& operator=(Transfer&&) = delete;
  ~Transfer();

  template <typename T>
  [[nodiscard]] T* device(std::size_t offset = 0) const {
    return reinterpret_cast<T*>(range_.arena->device.get() + range_.offset + offset);
  }
  template <typename T>
  [[nodiscard]] T* host(std::size_t offset = 0) const {
    return reinterpret_cast<T*>(range_.arena->host.get() + range_.offset + offset);
  }

  /// These queue a copy of the first `bytes`. The download is the last use on the device.
  void upload(std::size_t bytes) const;
  void download(std::size_t bytes);

  /// Whether the download has ended, after a sleep of `slice` if it had not. Needs no `Scope`.
  [[nodiscard]] bool wait(std::chrono::nanoseconds slice) const;

 private:
  friend class Staging;
  Transfer(std::shared_ptr<Staging> owner, Staging::Range range, cudaStream_t stream)
      : owner_(std::move(owner)), range_(std::move(range)), stream_(stream) {}

  std::shared_ptr<Staging> owner_;
  Staging::Range range_;
  cudaStream_t stream_;
  bool downloading_ = false;
};

/// The result that `decode` makes of a download.
template <typename T>
class Download : public Pending<T> {
 public:
  Download(Transfer transfer, std::function<T(const Transfer&)> decode)
      : transfer_(std::move(transfer)), decode_(std::move(decode)) {}

  bool wait(std::chrono::nanoseconds slice) override { return transfer_.wait(slice); }
  T take() override { return decode_(transfer_); }

 private:
  Transfer transfer_;
  std::function<T(const Transfer&)> decode_;
};

}  // namespace rankmeter::detail::cuda
