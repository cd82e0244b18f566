// The list of built-in sinks.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/diagnostics.hpp"
#include "rankmeter/options.hpp"
#include "sinks/files/folder.hpp"

namespace rankmeter::detail {

using SinkList = std::vector<std::shared_ptr<Sink>>;

/// What the built-in sinks need beyond the options.
struct SinkSetup {
  std::shared_ptr<Storage> storage = disk();
  /// Whether to warn if the folder already holds a run and there is no `resume_step`.
  bool warn_of_reuse = true;
  std::int64_t first_step = 1;  ///< The number of a run's first step.
  /// If set, it opens the sinks that take the place of TensorBoard's and the console's. The folder
  /// is null if no files are wanted.
  std::function<SinkList(const Options&, const std::shared_ptr<Folder>&,
                         const std::shared_ptr<Diagnostics>&)>
      open_preset_sinks{};
};

/// TensorBoard, JSON lines and the console, as far as the options ask for them. Throws
/// `std::runtime_error` if the folder cannot be written.
SinkList open_sinks(const Options& options, std::shared_ptr<Diagnostics> diagnostics,
                    const SinkSetup& setup = {});

}  // namespace rankmeter::detail
