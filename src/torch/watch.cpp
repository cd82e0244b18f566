// `watch` for libtorch, which has no module hooks: the trainer probes the tensors that it cares
// for.
#include <atomic>
#include <map>
#include <utility>

#include "model/access.hpp"
#include "parameters.hpp"

namespace rankmeter {

using detail::ModelWatch;
using detail::Side;

namespace {

/// Nothing for a tensor that can hold no NaN.
std::optional<View> floats_of(const at::Tensor& tensor) {
  if (!tensor.defined() || !(tensor.is_floating_point() || tensor.is_complex())) return {};
  const at::NoGradGuard no_grad;
  return detail::view_of(detail::real_values(tensor));
}

std::vector<const View*> pointers_to(const std::vector<std::optional<View>>& views) {
  std::vector<const View*> pointers;
  pointers.reserve(views.size());
  for (const std::optional<View>& view : views) pointers.push_back(view ? &*view : nullptr);
  return pointers;
}

}  // namespace

class Watch::State {
 public:
  State(Logger& log, const torch::nn::Module& module, const WatchOptions& options)
      : core_(detail::watch_model(log, options.name, false)),
        module_(module.weak_from_this()),
        parameters_(detail::parameters_of(module)) {
    std::vector<ModelWatch::Parameter> described;
    described.reserve(parameters_.size());
    for (const detail::NamedTensor& parameter : parameters_) {
      described.push_back({.name = parameter.name,
                           .replica_set = options.replicated ? std::optional(0) : std::nullopt});
    }
    core_->set_parameters(described);
    root_ = core_->add_module("", std::nullopt, ModelWatch::Role::checked);
  }

  void gradients(std::optional<std::int64_t> step) {
    if (removed) return;
    const bool due = core_->is_due(step);
    std::vector<std::optional<View>> gradients;
    std::vector<std::optional<View>> weights;
    gradients.reserve(parameters_.size());
    for (const detail::NamedTensor& parameter : parameters_) {
      gradients.push_back(floats_of(parameter.tensor.grad()));
      if (due) weights.push_back(floats_of(parameter.tensor));
    }
    core_->gradients(step, pointers_to(gradients), pointers_to(weights));
  }

  [[nodiscard]] bool is_training() const {
    const auto module = module_.lock();
    return at::GradMode::is_enabled() && (!module || module->is_training());
  }

  int link(std::string_view name) {
    {
      const detail::Lock lock(mutex_);
      if (const auto known = links_.find(name); known != links_.end()) return known->second;
    }
    const int added = core_->add_module(name, root_, ModelWatch::Role::link);
    const detail::Lock lock(mutex_);
    return links_.emplace(name, added).first->second;
  }

  void probe(std::optional<int> link, Side side, const at::Tensor& tensor) {
    const std::optional<View> view = removed ? std::nullopt : floats_of(tensor);
    if (view) core_->probe(link.value_or(root_), side, {&*view, 1});
  }

  std::atomic<bool> removed = false;

 private:
  const std::unique_ptr<ModelWatch> core_;
  /// Empty for a module that no `shared_ptr` owns.
  const std::weak_ptr<const torch::nn::Module> module_;
  const std::vector<detail::NamedTensor> parameters_;
  int root_ = 0;
  detail::Mutex mutex_;
  std::map<std::string, int, std::less<>> links_ RANKMETER_GUARDED_BY(mutex_);
};

Watch watch(Logger& log, const torch::nn::Module& module, const WatchOptions& options) {
  return Watch(std::make_shared<Watch::State>(log, module, options));
}

void Watch::gradients(std::optional<std::int64_t> step) const { state_->gradients(step); }

at::Tensor Watch::probe(std::string_view name, const at::Tensor& tensor) const {
  if (name.empty()) throw std::invalid_argument("a probe needs a name");
  if (state_->removed || !state_->is_training()) return tensor;
  if (name == "input") {
    state_->probe(std::nullopt, Side::input, tensor);
    return tensor;
  }
  const int link = state_->link(name);
  state_->probe(link, Side::output, tensor);
  // A leaf would keep its hook for all later steps.
  if (tensor.defined() && tensor.grad_fn()) {
    tensor.register_hook([weak = std::weak_ptr(state_), link](const at::Tensor& gradient) {
      if (const auto state = weak.lock()) state->probe(link, Side::output_grad, gradient);
    });
  }
  return tensor;
}

void Watch::remove() const { state_->removed = true; }

}  // namespace rankmeter
