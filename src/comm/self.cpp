#include "comm/communicator.hpp"
#include "rankmeter/logger.hpp"

namespace rankmeter {
namespace {

/// Unlike no communicator at all, it says that the process is meant to be alone.
class Self final : public Communicator {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }

  void start(detail::Reduction operands) override { operands_ = std::move(operands); }
  bool wait(std::chrono::nanoseconds /*slice*/) override { return true; }
  detail::Reduction finish() override { return std::move(operands_); }

 private:
  detail::Reduction operands_;
};

}  // namespace

std::shared_ptr<Communicator> self() { return std::make_shared<Self>(); }

}  // namespace rankmeter
