#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "comm/communicator.hpp"

namespace bench {

/// What one rank has handed to its communicator.
struct Traffic {
  std::int64_t collectives = 0;
  std::int64_t bytes = 0;
};

/// Passes everything on, and counts it.
class CountingCommunicator final : public rankmeter::Communicator {
 public:
  explicit CountingCommunicator(std::shared_ptr<Communicator> inner) : inner_(std::move(inner)) {}

  /// The traffic since the last call.
  Traffic take() { return {collectives_.exchange(0), bytes_.exchange(0)}; }

  void start(rankmeter::detail::Reduction operands) override {
    ++collectives_;
    bytes_ +=
        static_cast<std::int64_t>(sizeof(double) * (operands.sums.size() + operands.maxima.size()));
    inner_->start(std::move(operands));
  }

  [[nodiscard]] int rank() const override { return inner_->rank(); }
  [[nodiscard]] int size() const override { return inner_->size(); }
  [[nodiscard]] bool allows_threads() const override { return inner_->allows_threads(); }
  bool wait(std::chrono::nanoseconds slice) override { return inner_->wait(slice); }
  rankmeter::detail::Reduction finish() override { return inner_->finish(); }
  void on_shutdown(std::function<void()> close) override { inner_->on_shutdown(std::move(close)); }

 private:
  std::shared_ptr<Communicator> inner_;
  std::atomic<std::int64_t> collectives_ = 0;
  std::atomic<std::int64_t> bytes_ = 0;
};

}  // namespace bench
