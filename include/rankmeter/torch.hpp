// Tensors, modules and ranks from libtorch. Link `rankmeter::torch`.
//
// With this header an `at::Tensor` is a `Value`. It is read where it lives, on torch's current
// stream, and no autograd graph is kept. An undefined tensor is ignored. Sparse, nested, quantized,
// complex and meta tensors throw `std::invalid_argument`, as do those whose storage was freed and
// those on another device than the CPU or CUDA. Other real types and any strides are read in place.
// Only a float8 other than e4m3fn and e5m2, or a view with the negative bit, is first converted on
// its device.
#pragma once

#include "rankmeter/detail/language.hpp"
#ifdef RANKMETER_DETAIL_LANGUAGE_FITS

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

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

/// Takes the ranks from `group`, whatever its back end. This call is collective over the group. It
/// waits for `timeout` at most, and then throws `std::runtime_error`.
///
/// The ranks reduce up and down a tree of keys in the group's store, on connections of their own.
/// So their traffic never mixes with the trainer's, and the group may be destroyed first. Keys from
/// before an elastic restart are never taken for fresh ones. A rank's traffic does not grow with
/// the job, but all of it passes through the one store. With the NCCL transport that is only new
/// names and histograms. A rank that dies is noticed at the logger's `timeout`, and not sooner.
std::shared_ptr<Communicator> c10d(const ::c10d::ProcessGroup& group,
                                   Seconds timeout = Seconds(300));
/// The same, for a trainer that holds a store and a bare back end such as `ProcessGroupNCCL`.
std::shared_ptr<Communicator> c10d(const c10::intrusive_ptr<::c10d::Store>& store, int rank,
                                   int world_size, Seconds timeout = Seconds(300));
/// The same, for the ranks that a launcher started: torchrun, also after an elastic restart, or
/// another with `MASTER_ADDR` and `MASTER_PORT` set. It returns null, which means one process, if
/// there are no others. Where no torchrun agent serves the store, rank 0 does. If the trainer opens
/// a `TCPStore` on the same port, give that store `multiTenant = true`.
std::shared_ptr<Communicator> c10d_from_env(Seconds timeout = Seconds(300));

/// For `log_module`.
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
/// and logs the histograms `Parameters/<parameter>` and `Gradients/<parameter>`. Call it once a
/// step, after `backward` and after unscaling. It is local, works on torch's current stream and
/// does not wait.
///
/// The norm is computed in float64. A parameter that has several names counts once. A sparse
/// gradient counts by its stored values, and a complex one by its real and imaginary parts.
void log_module(Logger& log, const torch::nn::Module& module, std::int64_t step,
                const ModuleOptions& options = {});

/// For `watch`.
struct WatchOptions {
  /// Tells models apart. With "gen" the meters are `grad/total/gen`, `grad/gen.<parameter>` and so
  /// on.
  std::string name{};
  /// Whether ranks that have a parameter of one name hold copies of it, so that a difference is a
  /// "drift" incident. If false, there is no such incident, and a norm is the root mean square of
  /// the ranks' own.
  bool replicated = true;
};

/// A watched model, from `watch`. Its calls are local and thread-safe, work on torch's current
/// stream and do not wait. All its meters share one `Alert` in a window, which says where a NaN
/// began. It may outlive the logger and the module, and its copies are the same watch.
class [[nodiscard]] Watch {
 public:
  /// Call it once a step, after `backward` and before the optimizer. It writes `grad/total`, and at
  /// a step that ends a window `grad/<parameter>` and `weight/<parameter>`. The step is by default
  /// the last one + 1.
  void gradients(std::optional<std::int64_t> step = {}) const;
  /// Writes the tensor to `output/<name>`, and later its gradient to `output_grad/<name>`, and
  /// returns the tensor. In an alert, the name stands for all the code since the probe before. Give
  /// the batch the name "input", and it is only checked for NaN and Inf; without that, a bad batch
  /// is blamed on the first probe. Nothing is written without grad mode, or while the module is in
  /// eval mode.
  at::Tensor probe(std::string_view name, const at::Tensor& tensor) const;  // NOLINT(*-nodiscard)
  /// Ends the watch. Later calls do nothing, and neither do probes that await their gradient.
  void remove() const;

 private:
  friend Watch watch(Logger&, const torch::nn::Module&, const WatchOptions&);
  class State;
  explicit Watch(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// Watches the parameters that the module has now. This call is local. It makes their meters, and
/// so may wait for device memory.
Watch watch(Logger& log, const torch::nn::Module& module, const WatchOptions& options = {});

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

#endif
