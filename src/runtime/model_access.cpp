#include <optional>
#include <utility>

#include "model/access.hpp"
#include "runtime/access.hpp"
#include "runtime/runtime.hpp"

namespace rankmeter::detail {
namespace {

class RuntimeHost final : public ModelWatch::Host {
 public:
  explicit RuntimeHost(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  bool accepts() override { return runtime_->life.accepts(); }
  bool is_active() override {
    runtime_->life.mark_called();
    return runtime_->life.active();
  }

  bool is_due(std::optional<std::int64_t> step) override {
    if (step) StepCounter::check_range(*step);
    const Circumstances now = runtime_->trail.present();
    const Schedule& schedule = *runtime_->pacing.schedule;
    if (schedule.every() == 0) {
      const Lock lock(mutex_);
      return done_since_ != now.since;
    }
    const std::int64_t number = step.value_or(now.step);
    return number == runtime_->total_steps ||
           (schedule.flushes(number) && !schedule.interrupts(number));
  }
  void mark_done() override {
    const WindowId since = runtime_->trail.present().since;
    const Lock lock(mutex_);
    done_since_ = since;
  }
  bool is_capturing() override {
    bool capturing = false;
    runtime_->device.attempt(
        [&](Device& device) { capturing = device.accumulator->capturing({}); });
    return capturing;
  }

 private:
  const std::shared_ptr<Runtime> runtime_;
  Mutex mutex_;
  std::optional<WindowId> done_since_ RANKMETER_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<ModelWatch> watch_model(Logger& logger, std::string name, bool scaled) {
  const std::shared_ptr<Runtime> runtime = Access::share_runtime(logger);
  static_cast<void>(runtime->life.accepts());  // After a close, it throws.
  return std::make_unique<ModelWatch>(
      ModelWatch::Parts{std::make_unique<RuntimeHost>(runtime), runtime->meters, runtime->recorder,
                        runtime->sites, runtime->peers.size()},
      std::move(name), scaled);
}

bool sum_of_squares(Logger& logger, std::span<const View> tensors, const View& out) {
  const std::shared_ptr<Runtime> runtime = Access::share_runtime(logger);
  if (!runtime->life.accepts()) return false;
  runtime->recorder.sum_of_squares("grad_norm", tensors, out);
  return !out.on_device || (runtime->device.get() != nullptr && !runtime->device.failed());
}

}  // namespace rankmeter::detail
