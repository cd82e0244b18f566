#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sinks/tensorboard/summary_events.hpp"

namespace rankmeter::detail {

/// The value of one `add_scalar`, or one of those of an `add_scalars`.
struct ScalarPoint {
  std::string tag{};
  std::string sub_run{};  ///< The folder that `add_scalars` draws it in; else empty.
  std::int64_t step = 0;
  double time = 0;
  double value = 0;
  ScalarStyle style = ScalarStyle::simple;
};

/// torch's name for the folder of one key of `add_scalars`.
inline std::string sub_run_of(std::string_view tag, std::string_view key) {
  std::string folder;
  for (const char character : tag) folder += character == '/' ? '_' : character;
  return folder.append("_").append(key);
}

/// A curve's name in metrics.jsonl and in alerts: its tag, or in a sub-run `<tag>/<key>`.
inline std::string curve_name(const std::string& tag, const std::string& sub_run) {
  return sub_run.empty() ? tag : tag + "/" + sub_run.substr(tag.size() + 1);
}

}  // namespace rankmeter::detail
