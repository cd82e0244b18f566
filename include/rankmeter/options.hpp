#pragma once

#include "rankmeter/detail/language.hpp"
#ifdef RANKMETER_DETAIL_LANGUAGE_FITS

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "rankmeter/preset.hpp"
#include "rankmeter/progress.hpp"
#include "rankmeter/sink.hpp"

namespace rankmeter {

using Seconds = std::chrono::duration<double>;

/// What the logger does about a NaN or an Inf.
enum class OnNonfinite : std::uint8_t {
  warn,   ///< Alert, and go on.
  raise,  ///< Alert; then every rank throws `NonFiniteError` from its next flush or `close`.
};

/// What carries the all-reduce of a flush.
enum class Transport : std::uint8_t {
  automatic,  ///< NCCL if every rank has a GPU of its own and NCCL works; otherwise the host.
  nccl,       ///< NCCL, on the caller's stream, or an error at construction.
  host,       ///< The communicator, from a background thread. Never holds up a device.
};

/// For `Options::device`: leave CUDA alone.
inline constexpr int no_device = -1;

/// For `Logger`. Give every rank the same options. Later releases add members only at the end.
struct Options {
  /// The run's folder, which only the primary touches. If empty, no files are written.
  std::filesystem::path dir{};
  /// `step` flushes when this divides the step: 50, or the preset's period. With 0 it never does.
  std::optional<std::int64_t> every{};
  /// The run's last step, for the ETA.
  std::optional<std::int64_t> total_steps{};
  /// The last step that the checkpoint holds. Readers drop older points that lie after it.
  std::optional<std::int64_t> resume_step{};
  /// The longest wait for a peer, a device or the disk. `close` may give a peer twice that.
  Seconds timeout{300};
  /// Whether a NaN or an Inf only gives an alert, or also throws on every rank.
  OnNonfinite on_nonfinite = OnNonfinite::warn;
  /// Called on the primary, from a thread of its own, at most once in 120 minutes for each meter.
  std::function<void(const Alert&)> on_alert{};
  /// What carries the all-reduce of a flush.
  Transport transport = Transport::automatic;
  /// A CUDA device. By default the current one if it has a context, else the first device value's.
  std::optional<int> device{};
  /// The schedule, tags and console lines of another logger.
  std::optional<Preset> preset{};
  /// More sinks, beside the three below.
  std::vector<std::shared_ptr<Sink>> sinks{};
  bool tensorboard = true;  ///< Whether to write event files.
  bool jsonl = true;        ///< Whether to write metrics.jsonl and alerts.jsonl.
  bool console = true;      ///< Whether to print reports, alerts and incidents.
  /// Draws the minimum and maximum of each mean meter in TensorBoard too. Not with a preset.
  bool spread = false;
  /// `Logger::histograms_due` holds when this divides the step. By default the preset's, or never.
  std::optional<std::int64_t> histograms_every{};
  /// An allocator's figures, in place of the driver's. Called on the primary, from another thread.
  std::function<GpuMemory()> gpu_memory{};
  /// Called with each incident on the primary, from a thread of its own. Of a burst of one kind it
  /// gets the first 8, and then one a minute.
  std::function<void(const Incident&)> on_incident{};
  /// After this long without a step or a write there is a stall. By default the larger of 120 s and
  /// 10 usual steps, and `timeout` until the first step has ended. Infinity turns it off.
  std::optional<Seconds> stall_after{};
  /// A rank is reported as slow when its time in a timer stays this many times the others'. The
  /// default finds one that is 20% slow in spite of jitter. Infinity turns it off.
  double slow_ratio = 1.13;
  /// One device's peak operations a second, for `Progress::mfu`. By default it is the dense
  /// bfloat16 peak of the card, if rankmeter knows the card.
  std::optional<double> peak_flops{};
};

}  // namespace rankmeter

#endif
