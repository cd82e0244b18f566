#include "presets/fields.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "base/text.hpp"
#include "presets/numbers.hpp"
#include "sinks/console/vectors.hpp"

namespace rankmeter::detail::presets {
namespace {

constexpr std::size_t max_readable_fields = 128;

/// MMF shows a meter's mean beside it, as `<name>/avg`.
std::string_view meter_of(std::string_view key) {
  constexpr std::string_view mean = "/avg";
  return key.ends_with(mean) ? key.substr(0, key.size() - mean.size()) : key;
}

/// Takes the first code point off some UTF-8.
char32_t take_code_point(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const int ones = std::countl_one(lead);
  const std::string_view bytes = text.substr(0, std::max(ones, 1));
  text.remove_prefix(bytes.size());
  char32_t code = lead & (0x7F >> ones);
  for (const char byte : bytes.substr(1)) code = code << 6 | (byte & 0x3F);
  return code;
}

/// A JSON string in ASCII alone, which is how Python writes one.
std::string json_string(std::string_view text) {
  constexpr std::string_view special = "\"\\\b\f\n\r\t";
  constexpr std::string_view letters = "\"\\bfnrt";
  std::string json = "\"";
  while (!text.empty()) {
    const auto code = static_cast<std::uint32_t>(take_code_point(text));
    const auto escape = code < 0x80 ? special.find(static_cast<char>(code)) : special.npos;
    if (escape != special.npos) {
      json += {'\\', letters[escape]};
    } else if (code >= 0x20 && code < 0x7F) {
      json += static_cast<char>(code);
    } else if (code < 0x10000) {
      json += fmt::format("\\u{:04x}", code);
    } else {
      json += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
    }
  }
  return json + '"';
}

}  // namespace

void Fields::add(std::string key, std::string text, std::string json) {
  fields_.push_back({std::move(key), std::move(text), std::move(json)});
}

void Fields::add_text(std::string key, std::string_view text) {
  add(std::move(key), printable(text), json_string(text));
}

void Fields::add_integer(std::string key, std::int64_t value) {
  add(std::move(key), std::to_string(value), std::to_string(value));
}

void Fields::add_number(std::string key, double value, const std::string& digits) {
  const bool finite = std::isfinite(value);
  add(std::move(key), finite ? digits : pyfloat(value), finite ? digits : "null");
  fields_.back().value = value;
}

void Fields::add_number(std::string key, double value) {
  add_number(std::move(key), value, pyfloat(value));
}

std::string Fields::text(std::string_view separator, bool has_vectors) const {
  const bool shortens = has_vectors && fields_.size() > max_readable_fields;
  Vectors vectors;
  for (const Field& field : fields_) {
    if (field.value && shortens) vectors.add(field.key, *field.value);
  }
  std::string line;
  for (const Field& field : fields_) {
    if (vectors.holds(meter_of(field.key))) continue;
    line +=
        fmt::format("{}{}: {}", line.empty() ? "" : separator, printable(field.key), field.text);
  }
  for (const std::string& entry : vectors.entries()) {
    line.append(separator).append(printable(entry));
  }
  return line;
}

std::string Fields::json() const {
  std::string line;
  for (const Field& field : fields_) {
    line += fmt::format("{}{}: {}", line.empty() ? "" : ", ", json_string(field.key), field.json);
  }
  return '{' + line + '}';
}

}  // namespace rankmeter::detail::presets
