// Tensors, modules and ranks from libtorch. Link `rankmeter::torch`.
//
// With this header an `at::Tensor` is a `Value`. It is read where it lives, on torch's current
// stream, and no autograd graph is kept. An undefined tensor is ignored. Sparse, nested, quantized,
// complex and meta tensors throw `std::invalid_argument`, as do those whose storage was freed.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "rankmeter/logger.hpp"

namespace c10d {
class ProcessGroup;
class Store;
}  // namespace c10d

namespace torch::nn {
class Module;
}  // namespace torch::nn

namespace rankmeter {

template <>
struct detail::ViewAdapter<at::Tensor> {
  static View view(const at::Tensor& tensor);
};

/// Collective over `group`, whatever its back end; waits for `timeout` at most, then throws
/// `std::runtime_error`. The ranks talk through the group's store, on connections and keys of their
/// own, so their traffic never mixes with the trainer's. The group may be destroyed first.
std::shared_ptr<Communicator> c10d(const ::c10d::ProcessGroup& group,
                                   Seconds timeout = Seconds(300));
/// The same, for a trainer that holds a store and a bare back end such as `ProcessGroupNCCL`.
std::shared_ptr<Communicator> c10d(const c10::intrusive_ptr<::c10d::Store>& store, int rank,
                                   int world_size, Seconds timeout = Seconds(300));
/// The same, for the ranks that a launcher started: torchrun, also after an elastic restart, or
/// another with `MASTER_ADDR` and `MASTER_PORT` set. Null, for one process, if there are no others.
std::shared_ptr<Communicator> c10d_from_env(Seconds timeout = Seconds(300));

struct ModuleOptions {
  /// Tells modules apart. With "gen" the tags are `grad_norm/gen`, `Parameters/gen.<parameter>`
  /// and `Gradients/gen.<parameter>`.
  std::string name{};
  /// Whether this call logs histograms. By default, when `Logger::histograms_due(step)`.
  std::optional<bool> histograms{};
  /// Every rank holds the same parameters, so the primary's histograms stand for all. If false,
  /// histograms are merged over the ranks, and the meter is the mean of the ranks' own norms.
  bool replicated = true;
};

/// Writes the L2 norm of all the module's gradients, if it has any, to the mean meter `grad_norm`,
/// and logs the histograms `Parameters/<parameter>` and `Gradients/<parameter>`. A parameter that
/// has several names counts once. Call it once a step, after `backward`.
/// Local; works on torch's current stream and does not wait.
void log_module(Logger& log, const torch::nn::Module& module, std::int64_t step,
                const ModuleOptions& options = {});

/// Of a layer under spectral normalisation. Each is a scalar on the weight's device.
struct WeightStats {
  at::Tensor grad_norm;    ///< The L2 norm of the weight's gradient; 0 if it has none.
  at::Tensor weight_norm;  ///< The L2 norm of the raw weight.
  at::Tensor sigma;        ///< uᵀWv, with the weight flattened to (first dimension × the rest).
};

/// Local; works on torch's current stream and does not wait.
WeightStats weight_stats(const at::Tensor& weight, const at::Tensor& u, const at::Tensor& v);
/// The same, from the layer's own `weight_orig`, `weight_u` and `weight_v`.
WeightStats weight_stats(const torch::nn::Module& layer);

/// For `Options::gpu_memory`: the figures of torch's CUDA allocator, on the device that is current
/// now unless one is given. They are empty while torch has not used CUDA. Peaks are never reset.
std::function<GpuMemory()> allocator_memory(std::optional<int> device = {});

}  // namespace rankmeter
