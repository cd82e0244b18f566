#include "sinks/tensorboard/summary_events.hpp"

#include <limits>

#include "event.pb.h"

namespace rankmeter::detail {
namespace {

static_assert(std::numeric_limits<float>::is_iec559, "a value beyond float32 becomes an infinity");

proto::Tensor& make_tensor(proto::Summary::Value& value, const char* plugin,
                           proto::Tensor::Type dtype) {
  value.mutable_metadata()->mutable_plugin_data()->set_plugin_name(plugin);
  value.mutable_tensor()->set_dtype(dtype);
  return *value.mutable_tensor();
}

}  // namespace

void SummaryEvents::write_scalar(std::string_view tag, std::int64_t step, double time, double value,
                                 ScalarStyle style) {
  proto::Event& event = begin_event(step, time);
  proto::Summary::Value& out = *event.mutable_summary()->add_value();
  out.mutable_tag()->assign(tag);
  switch (style) {
    case ScalarStyle::simple:
      out.set_simple_value(static_cast<float>(value));
      break;
    case ScalarStyle::float_tensor:
      make_tensor(out, "scalars", proto::Tensor::FLOAT).add_float_val(static_cast<float>(value));
      break;
    case ScalarStyle::double_tensor:
      make_tensor(out, "scalars", proto::Tensor::DOUBLE).add_double_val(value);
      break;
  }
  file().add(event);
}

void SummaryEvents::write_encoded(std::string_view event) {
  file().add_encoded(event, EventFile::Size::bulky);
}

void SummaryEvents::on_text(const Text& text) {
  proto::Event& event = begin_event(text.step, text.time);
  proto::Summary::Value& out = *event.mutable_summary()->add_value();
  out.set_tag(text.name);
  proto::Tensor& tensor = make_tensor(out, "text", proto::Tensor::STRING);
  tensor.mutable_shape()->add_dimension()->set_size(1);
  tensor.add_string_val(text.text);
  file().add(event);
}

}  // namespace rankmeter::detail
