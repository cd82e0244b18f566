#include "cuda/nccl/watchdog.hpp"

#include <future>
#include <utility>

namespace rankmeter::detail::cuda {
namespace {

template <typename T>
class Relayed final : public Pending<T> {
 public:
  explicit Relayed(std::future<T> result) : result_(std::move(result)) {}

  bool wait(std::chrono::nanoseconds slice) override {
    return result_.wait_for(slice) == std::future_status::ready;
  }
  T take() override { return result_.get(); }

 private:
  std::future<T> result_;
};

/// Carries one of the device's results from the watchdog's thread to its reader.
template <typename T>
class Relay {
 public:
  explicit Relay(std::unique_ptr<Pending<T>>& pending)
      : source_(std::exchange(pending, std::make_unique<Relayed<T>>(promise_.get_future()))) {}

  /// Calls `wait(source)`, and passes on what it returns or throws.
  template <typename Wait>
  void run(const Wait& wait, Nccl& nccl) {
    try {
      T result = wait(*source_);
      source_.reset();  // So its memory is free again before another flush is let in.
      promise_.set_value(std::move(result));
    } catch (const std::exception&) {
      nccl.abort();
      promise_.set_exception(std::current_exception());
    }
  }

 private:
  std::promise<T> promise_;
  std::unique_ptr<Pending<T>> source_;
};

}  // namespace

void NcclWatchdog::watch(DeviceWindow& window, Nccl& nccl) {
  worker_.push([this, &nccl, rows = std::make_shared<Relay<std::vector<SlotRow>>>(window.rows),
                reduced = std::make_shared<Relay<Reduction>>(window.reduced)] {
    rows->run([&](auto& source) { return await(source, device_limit_); }, nccl);
    reduced->run([&](auto& source) { return await(source, peer_limit_, nccl_and_peers); }, nccl);
  });
}

}  // namespace rankmeter::detail::cuda
