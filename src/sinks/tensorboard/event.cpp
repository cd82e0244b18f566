#include "sinks/tensorboard/event.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <vector>

#include "base/text.hpp"
#include "sinks/tensorboard/png.hpp"

namespace rankmeter::detail {
namespace {

// The numbers of the fields of TensorBoard's messages, and of their enums' values.
namespace event {
constexpr int wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7;
}
namespace session_log {
constexpr int status = 1, status_start = 1;
}
namespace summary {
constexpr int value = 1;
}
namespace summary_value {
constexpr int tag = 1, simple_value = 2, image = 4, histogram = 5, tensor = 8, metadata = 9;
}
namespace image_proto {
constexpr int height = 1, width = 2, channels = 3, png = 4;
}
namespace histogram_proto {
constexpr int min = 1, max = 2, num = 3, sum = 4, sum_squares = 5, bucket_limit = 6, bucket = 7;
}
namespace tensor_proto {
constexpr int dtype = 1, shape = 2, float_val = 5, double_val = 6, string_val = 8;
constexpr int dtype_float = 1, dtype_double = 2, dtype_string = 7;
constexpr int shape_dimension = 2, dimension_size = 1;
}  // namespace tensor_proto
namespace metadata {
constexpr int plugin_data = 1, plugin_name = 1, plugin_content = 2;
}
namespace hparams {
constexpr int session_start = 3, start_entry = 1, start_time = 5, entry_name = 1, entry_value = 2;
constexpr int number = 2, text = 3, flag = 4;
}  // namespace hparams

Message begun(std::int64_t step, double time) {
  return Message().add_double(event::wall_time, time).add_integer(event::step, step);
}

Message plugin(std::string_view name) { return Message().add_bytes(metadata::plugin_name, name); }

Message tensor_of(float value) {
  return Message()
      .add_integer(tensor_proto::dtype, tensor_proto::dtype_float)
      .add_packed<float>(tensor_proto::float_val, {&value, 1});
}

/// Numbers that a double cannot hold, or that TensorBoard's JSON cannot, go as text.
struct HParamEncoder {
  Message operator()(bool flag) const { return Message().add_integer(hparams::flag, flag ? 1 : 0); }
  Message operator()(const std::string& text) const {
    return Message().add_bytes(hparams::text, is_utf8(text) ? text : printable(text));
  }
  Message operator()(double number) const {
    if (!std::isfinite(number)) return (*this)(fmt::to_string(number));
    return Message().add_double(hparams::number, number);
  }
  Message operator()(std::int64_t number) const {
    constexpr std::int64_t exact = std::int64_t{1} << std::numeric_limits<double>::digits;
    if (number < -exact || number > exact) return (*this)(fmt::to_string(number));
    return (*this)(static_cast<double>(number));
  }
};

}  // namespace

Message Event::file_version(double time, std::string_view version) {
  return Message().add_double(event::wall_time, time).add_bytes(event::file_version, version);
}

Message Event::session_start(std::int64_t step, double time) {
  return begun(step, time)
      .add_message(event::session_log,
                   Message().add_integer(session_log::status, session_log::status_start));
}

void Event::begin(std::int64_t step, double time) {
  step_ = step;
  time_ = time;
  summary_.clear();
}

Message& Event::begin_value(std::string_view tag) {
  return value_.clear().add_bytes(summary_value::tag, tag);
}

void Event::end_value() { summary_.add_message(summary::value, value_); }

void Event::add_for_plugin(std::string_view tag, const Message& tensor,
                           const Message& plugin_data) {
  begin_value(tag)
      .add_message(summary_value::tensor, tensor)
      .add_message(summary_value::metadata,
                   Message().add_message(metadata::plugin_data, plugin_data));
  end_value();
}

void Event::add_scalar(std::string_view tag, float value) {
  summary_.add_named_float(summary::value, summary_value::tag, tag, summary_value::simple_value,
                           value);
}

void Event::add_tensor(std::string_view tag, float value) {
  add_for_plugin(tag, tensor_of(value), plugin("scalars"));
}

void Event::add_tensor(std::string_view tag, double value) {
  Message tensor;
  tensor.add_integer(tensor_proto::dtype, tensor_proto::dtype_double)
      .add_packed<double>(tensor_proto::double_val, {&value, 1});
  add_for_plugin(tag, tensor, plugin("scalars"));
}

void Event::add_histogram(std::string_view tag, const Histogram& histogram) {
  // The format has right edges only: an empty first bucket carries the leftmost edge.
  std::vector<double> buckets = {0};
  for (const std::int64_t count : histogram.counts) buckets.push_back(static_cast<double>(count));
  Message encoded;
  encoded.add_double(histogram_proto::min, histogram.min)
      .add_double(histogram_proto::max, histogram.max)
      .add_double(histogram_proto::num, static_cast<double>(histogram.count))
      .add_double(histogram_proto::sum, histogram.sum)
      .add_double(histogram_proto::sum_squares, histogram.sum_squares)
      .add_packed<double>(histogram_proto::bucket_limit, histogram.edges)
      .add_packed<double>(histogram_proto::bucket, buckets);
  begin_value(tag).add_message(summary_value::histogram, encoded);
  end_value();
}

void Event::add_image(std::string_view tag, const Image& image) {
  Message encoded;
  encoded.add_integer(image_proto::height, image.height)
      .add_integer(image_proto::width, image.width)
      .add_integer(image_proto::channels, image.channels)
      .add_bytes(image_proto::png, encode_png(image));
  begin_value(tag).add_message(summary_value::image, encoded);
  end_value();
}

void Event::add_text(std::string_view tag, std::string_view text, TextShape shape) {
  Message tensor;
  tensor.add_integer(tensor_proto::dtype, tensor_proto::dtype_string);
  if (shape == TextShape::vector) {
    const Message dimension = Message().add_integer(tensor_proto::dimension_size, 1);
    tensor.add_message(tensor_proto::shape,
                       Message().add_message(tensor_proto::shape_dimension, dimension));
  }
  add_for_plugin(tag, tensor.add_bytes(tensor_proto::string_val, text), plugin("text"));
}

// With no `_hparams_/experiment` beside it, TensorBoard offers every scalar as a metric.
void Event::add_hparams(const HParams& values) {
  Message start;
  for (const auto& [name, value] : values) {
    start.add_message(hparams::start_entry,
                      Message()
                          .add_bytes(hparams::entry_name, name)
                          .add_message(hparams::entry_value, std::visit(HParamEncoder{}, value)));
  }
  start.add_double(hparams::start_time, time_);
  const Message content = Message().add_message(hparams::session_start, start);
  add_for_plugin("_hparams_/session_start_info", tensor_of(0),  // The readers skip an empty value.
                 plugin("hparams").add_message(metadata::plugin_content, content));
}

std::string_view Event::encode() {
  return event_.clear()
      .add_double(event::wall_time, time_)
      .add_integer(event::step, step_)
      .add_message(event::summary, summary_)
      .bytes();
}

}  // namespace rankmeter::detail
