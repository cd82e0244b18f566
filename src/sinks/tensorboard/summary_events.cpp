#include "sinks/tensorboard/summary_events.hpp"

#include <limits>

namespace rankmeter::detail {

static_assert(std::numeric_limits<float>::is_iec559, "a value beyond float32 becomes an infinity");

void SummaryEvents::write_scalar(std::string_view tag, std::int64_t step, double time, double value,
                                 ScalarStyle style) {
  Event& event = begin_event(step, time);
  switch (style) {
    case ScalarStyle::simple:
      event.add_scalar(tag, static_cast<float>(value));
      break;
    case ScalarStyle::float_tensor:
      event.add_tensor(tag, static_cast<float>(value));
      break;
    case ScalarStyle::double_tensor:
      event.add_tensor(tag, value);
      break;
  }
  end_event();
}

void SummaryEvents::write_encoded(std::string_view event) {
  file().add(event, EventFile::Size::bulky);
}

void SummaryEvents::on_text(const Text& text) {
  begin_event(text.step, text.time).add_text(text.name, text.text, Event::TextShape::vector);
  end_event();
}

}  // namespace rankmeter::detail
