#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/diagnostics.hpp"
#include "base/locks.hpp"
#include "meters/device.hpp"

namespace rankmeter::detail {

/// A tensor's elements on their way from a device.
class HostCopy {
 public:
  HostCopy(std::unique_ptr<Pending<std::vector<std::byte>>> pending, const View& source);

  bool wait(std::chrono::nanoseconds slice) { return pending_->wait(slice); }
  /// Once, after `wait` has returned true. The view lives as long as this.
  const View& take();
  [[nodiscard]] std::size_t bytes() const;

 private:
  std::unique_ptr<Pending<std::vector<std::byte>>> pending_;
  std::vector<std::byte> elements_;
  View view_;
};

/// Reads device memory in stream order, on any number of devices. Thread-safe.
///
/// A read waits only to open its device, or when it needs more memory. It throws
/// `std::invalid_argument` if the caller has to bring the values to the host itself, and another
/// `std::logic_error` while a graph is being captured.
class DeviceReader {
 public:
  /// A copy takes as much of the device's memory as the tensor, and never gives it back.
  static constexpr std::size_t max_copy_bytes = std::size_t{64} << 20U;

  DeviceReader(DeviceBackend backend, std::shared_ptr<Diagnostics> diagnostics)
      : backend_(std::move(backend)), diagnostics_(std::move(diagnostics)) {}

  /// Opens the current device if it is in use, so that its first value need not wait.
  void open_current();
  std::shared_ptr<HostCopy> copy(const View& values);
  /// `edges` are as for `bin`.
  std::shared_ptr<Pending<Bins>> histogram(const View& values, std::span<const double> edges);
  void close();

 private:
  std::shared_ptr<Device> device_of(const View& values);
  template <typename Read>
  auto read(const View& values, const Read& call);

  const DeviceBackend backend_;
  const std::shared_ptr<Diagnostics> diagnostics_;
  Mutex mutex_{LockOrder::device_link};
  /// By index. Null for one that could not be opened.
  std::map<int, std::shared_ptr<Device>> devices_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace rankmeter::detail
