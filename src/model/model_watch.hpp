// What `watch` does, in Python and in libtorch, once the framework has handed over its tensors.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/locks.hpp"
#include "model/names.hpp"
#include "model/sites.hpp"
#include "rankmeter/view.hpp"

namespace rankmeter::detail {

class MeterTable;
class Recorder;
struct MeterState;

/// One model's meters, and the writes to them. All calls are local and thread-safe. Only those that
/// make meters may wait, for room on the device.
class ModelWatch {
 public:
  /// What a watch needs of its logger.
  class Host {
   public:
    virtual ~Host() = default;
    /// As `LifeCycle::accepts`, which throws after a close; and the same without a word.
    virtual bool accepts() = 0;
    virtual bool is_active() = 0;
    /// Whether the figures of each parameter are wanted at that step, by default the one under way.
    virtual bool is_due(std::optional<std::int64_t> step) = 0;
    virtual void mark_done() = 0;
    /// Whether a CUDA graph is being captured on the stream of the last write.
    virtual bool is_capturing() = 0;
  };
  struct Parts {
    std::unique_ptr<Host> host;  ///< It keeps the others alive.
    MeterTable& meters;
    Recorder& recorder;
    Sites& sites;
    int world_size;
  };

  enum class Role : std::uint8_t {
    drawn,    ///< It has `output/<module>` and `output_grad/<module>`.
    checked,  ///< It holds watched modules, and is blamed for what is born between them.
    link,     ///< Drawn, and known only by its output: a probe in a model without hooks.
  };
  struct Parameter {
    std::string name{};
    /// Into how many parts the ranks cut it. Every rank gives its part, even an empty one.
    int gradient_shards = 1;
    int weight_shards = 1;
    /// Equal on the ranks whose copies must have the same bits.
    std::optional<int> replica_set{};
  };

  /// `scaled` says that a loss scaler looks for overflows, so that those going back are no alarm.
  ModelWatch(Parts parts, std::string name, bool scaled);

  /// Returns its number. The model itself has an empty path and no parent.
  int add_module(std::string_view path, std::optional<int> parent, Role role);
  /// Reads the tensors on one side of a module. The first that is not empty gives the figures.
  /// Going forward the first is the main one, and −inf in the others is a mask. Going back, values
  /// are divided by `scale` unless that is null.
  void probe(int module, Side side, std::span<const View> tensors, const View* scale = nullptr,
             bool figures = true);

  /// In place of a probe of the main input, which is the unchanged main output of `source`.
  void feed(int module, int source);
  /// See `Kin::called_directly`.
  void set_called_directly(int module, bool directly);

  void set_parameters(const std::vector<Parameter>& parameters);
  /// Always while a CUDA graph is captured, since its replays cannot ask.
  [[nodiscard]] bool is_due(std::optional<std::int64_t> step) const;
  /// Each list has an entry for each parameter, which is null if there is nothing to read. Unless
  /// it `is_due`, `weights` may be empty.
  void gradients(std::optional<std::int64_t> step, std::span<const View* const> gradients,
                 std::span<const View* const> weights, const View* scale = nullptr);

 private:
  static constexpr std::size_t module_sides = 4;

  struct Module {
    Site site;
    std::array<MeterState*, module_sides> meters{};  // By side.
    MeterState* masked_input = nullptr;
    MeterState* masked_output = nullptr;
    std::optional<int> source{};
    std::array<bool, module_sides> placed{};
  };
  struct Meters {
    MeterState* own = nullptr;
    MeterState* masked = nullptr;
  };
  struct ParameterMeters {
    Parameter parameter;
    MeterState* gradient = nullptr;
    MeterState* weight = nullptr;
    MeterState* checksum = nullptr;
  };
  struct Parameters {
    std::vector<ParameterMeters> each;
    MeterState* total = nullptr;
    MeterState* overflows = nullptr;
  };

  [[nodiscard]] std::string subject_of(int module) const;
  [[nodiscard]] std::string scoped(std::string_view path) const;
  /// It has the `each_step` and `spike` of the user's meter of the shown name, if there is one.
  MeterState* meter(Use use, const std::string& shown, Kind kind, std::string_view variant = {});
  /// Gives that side its place in the pass, the first time.
  Meters reach(int module, Side side);
  [[nodiscard]] std::shared_ptr<const Parameters> current_parameters() const;
  void write_gradients(const Parameters& parameters, std::span<const View* const> gradients,
                       const View* scale, bool due);
  void write_weights(const Parameters& parameters, std::span<const View* const> weights,
                     std::span<const View* const> gradients);
  /// Counts this rank among those that hold a part, though its own is empty.
  void attend(MeterState& meter);

  const Parts parts_;
  const std::string name_;
  const bool scaled_;
  std::atomic<double> weighed_at_ = -1;  // A tick.
  mutable Mutex mutex_;
  std::deque<Module> modules_ RANKMETER_GUARDED_BY(mutex_);
  std::shared_ptr<const Parameters> parameters_ RANKMETER_GUARDED_BY(mutex_);
  std::uint32_t stage_ RANKMETER_GUARDED_BY(mutex_) = 0;  // A hash of the modules' names.
  int places_ RANKMETER_GUARDED_BY(mutex_) = 0;
};

}  // namespace rankmeter::detail
