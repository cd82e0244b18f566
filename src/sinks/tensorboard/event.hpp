#pragma once

#include <cstdint>
#include <string_view>

#include "rankmeter/sink.hpp"
#include "sinks/tensorboard/message.hpp"

namespace rankmeter::detail {

/// One of TensorBoard's events, with any number of values. It keeps its memory from one `begin` to
/// the next, so that scalars allocate nothing.
class Event {
 public:
  /// The first event of a file.
  static Message file_version(double time, std::string_view version);
  /// A `SessionLog.START`.
  static Message session_start(std::int64_t step, double time);

  /// Drops the values.
  void begin(std::int64_t step, double time);
  [[nodiscard]] std::int64_t step() const { return step_; }
  [[nodiscard]] double time() const { return time_; }
  [[nodiscard]] bool empty() const { return summary_.bytes().empty(); }

  void add_scalar(std::string_view tag, float value);
  /// A scalar as a tensor of that precision.
  void add_tensor(std::string_view tag, float value);
  void add_tensor(std::string_view tag, double value);
  void add_histogram(std::string_view tag, const Histogram& histogram);
  void add_image(std::string_view tag, const Image& image);
  /// The tensor has no dimension, or one of length 1 as torch gives it.
  enum class TextShape : std::uint8_t { scalar, vector };
  void add_text(std::string_view tag, std::string_view text, TextShape shape = TextShape::scalar);
  void add_hparams(const HParams& values);

  /// It is valid until the next call.
  [[nodiscard]] std::string_view encode();

 private:
  Message& begin_value(std::string_view tag);
  void end_value();
  void add_for_plugin(std::string_view tag, const Message& tensor, const Message& plugin_data);

  std::int64_t step_ = 0;
  double time_ = 0;
  Message value_;
  Message summary_;
  Message event_;
};

}  // namespace rankmeter::detail
