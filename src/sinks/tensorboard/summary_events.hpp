#pragma once

#include <cstdint>
#include <string_view>

#include "sinks/tensorboard/tensorboard.hpp"

namespace rankmeter::detail {

/// What `add_scalar`'s `new_style` and `double_precision` choose between.
enum class ScalarStyle : std::uint8_t { simple, float_tensor, double_tensor };

/// Writes the events that torch's `SummaryWriter` would: every value gets its point, even a NaN,
/// and no tag is changed.
class SummaryEvents final : public TensorBoardSink {
 public:
  using TensorBoardSink::TensorBoardSink;

  void write_scalar(std::string_view tag, std::int64_t step, double time, double value,
                    ScalarStyle style);
  /// `event` is one of TensorBoard's, serialised.
  void write_encoded(std::string_view event);
  void on_text(const Text& text) override;

 private:
  std::string_view tag_for(std::string_view name, std::string_view /*sort*/) override {
    return name;
  }
};

}  // namespace rankmeter::detail
