#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace rankmeter::detail {

/// The fewest digits that read back exactly, or null for a number that is not finite.
class JsonNumber {
 public:
  explicit JsonNumber(double number);
  [[nodiscard]] std::string_view text() const { return {digits_.data(), size_}; }

 private:
  std::array<char, 32> digits_;
  std::size_t size_;
};

/// Builds one object of strict JSON on one line, the same under any locale.
class JsonLine {
 public:
  JsonLine& add(std::string_view key, std::string_view text);
  JsonLine& add(std::string_view key, double number);
  JsonLine& add(std::string_view key, std::int64_t number);
  JsonLine& add(std::string_view key, int number) { return add(key, std::int64_t{number}); }
  JsonLine& add(std::string_view key, std::same_as<bool> auto flag) {
    return add_verbatim(key, flag ? "true" : "false");
  }
  JsonLine& add(std::string_view key, std::span<const int> numbers);
  JsonLine& add(std::string_view key, std::span<const std::int64_t> numbers);
  JsonLine& add(std::string_view key, std::span<const double> numbers);
  JsonLine& add(std::string_view key, std::span<const std::string> texts);
  JsonLine& add(std::string_view key, std::nullopt_t /*null*/) { return add_verbatim(key, "null"); }
  /// Leaves the key out if there is no value.
  template <typename T>
  JsonLine& add_known(std::string_view key, const std::optional<T>& value) {
    return value ? add(key, *value) : *this;
  }

  /// One or more members that are JSON already.
  JsonLine& add_members(std::string_view json);

  /// Later members go into a new object under that key, until `close`.
  JsonLine& open(std::string_view key) { return add_verbatim(key, "{"); }
  JsonLine& close();

  void reserve(std::size_t bytes) { text_.reserve(bytes); }
  [[nodiscard]] std::size_t size() const { return text_.size(); }
  /// Closes the outermost object, and gives up the text.
  [[nodiscard]] std::string finish() { return std::move(close().text_); }

 private:
  JsonLine& add_verbatim(std::string_view key, std::string_view json);
  void append_string(std::string_view text);

  std::string text_ = "{";
};

}  // namespace rankmeter::detail
