#include "sinks/jsonl/json.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/text.hpp"

namespace rankmeter::detail {
namespace {

/// Legal in JSON, but some line readers split at them.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> unicode_breaks{
    {{"\xc2\x85", "\\u0085"}, {"\xe2\x80\xa8", "\\u2028"}, {"\xe2\x80\xa9", "\\u2029"}}};

std::int64_t whole_part(double number) { return static_cast<std::int64_t>(number); }

bool is_plain(char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; }

void append_escaped(std::string& out, std::string_view text) {
  while (!text.empty()) {
    const auto* const line_break = std::ranges::find_if(
        unicode_breaks, [&](const auto& known) { return text.starts_with(known.first); });
    if (line_break != unicode_breaks.end()) {
      out += line_break->second;
      text.remove_prefix(line_break->first.size());
      continue;
    }
    const auto byte = static_cast<unsigned char>(text.front());
    if (byte < ' ' || byte == 0x7f) {
      out += fmt::format("\\u{:04x}", byte);
    } else {
      if (byte == '"' || byte == '\\') out += '\\';
      out += text.front();
    }
    text.remove_prefix(1);
  }
}

}  // namespace

JsonNumber::JsonNumber(double number) {
  char* const start = digits_.data();
  const char* end = nullptr;
  if (!std::isfinite(number)) {
    end = std::ranges::copy(std::string_view("null"), start).out;
  } else if (number >= 1 && number < 1e15 && number == static_cast<double>(whole_part(number))) {
    // Most weights are whole. This gives the same digits in less time.
    end = fmt::format_to(start, FMT_COMPILE("{}"), whole_part(number));
  } else {
    end = fmt::format_to(start, FMT_COMPILE("{}"), number);
  }
  size_ = static_cast<std::size_t>(end - start);
}

JsonLine& JsonLine::add(std::string_view key, std::string_view text) {
  add_verbatim(key, "");
  append_string(text);
  return *this;
}

JsonLine& JsonLine::add(std::string_view key, double number) {
  return add_verbatim(key, JsonNumber(number).text());
}

JsonLine& JsonLine::add(std::string_view key, std::int64_t number) {
  const fmt::format_int digits(number);
  return add_verbatim(key, {digits.data(), digits.size()});
}

JsonLine& JsonLine::add(std::string_view key, std::span<const int> numbers) {
  return add_verbatim(key, fmt::format("[{}]", fmt::join(numbers, ",")));
}

JsonLine& JsonLine::add(std::string_view key, std::span<const std::int64_t> numbers) {
  return add_verbatim(key, fmt::format("[{}]", fmt::join(numbers, ",")));
}

JsonLine& JsonLine::add(std::string_view key, std::span<const double> numbers) {
  add_verbatim(key, "[");
  for (const double number : numbers) {
    if (text_.back() != '[') text_ += ',';
    text_ += JsonNumber(number).text();
  }
  text_ += ']';
  return *this;
}

JsonLine& JsonLine::add(std::string_view key, std::span<const std::string> texts) {
  add_verbatim(key, "[");
  for (const std::string& text : texts) {
    if (text_.back() != '[') text_ += ',';
    append_string(text);
  }
  text_ += ']';
  return *this;
}

JsonLine& JsonLine::add_members(std::string_view json) {
  if (text_.back() != '{') text_ += ',';
  text_ += json;
  return *this;
}

JsonLine& JsonLine::close() {
  text_ += '}';
  return *this;
}

JsonLine& JsonLine::add_verbatim(std::string_view key, std::string_view json) {
  if (text_.back() != '{') text_ += ',';
  append_string(key);
  text_ += ':';
  text_ += json;
  return *this;
}

void JsonLine::append_string(std::string_view text) {
  text_ += '"';
  if (std::ranges::all_of(text, [](char byte) { return is_plain(byte); })) {
    text_ += text;
  } else if (is_utf8(text)) {
    append_escaped(text_, text);
  } else {
    append_escaped(text_, printable(text));
  }
  text_ += '"';
}

}  // namespace rankmeter::detail
