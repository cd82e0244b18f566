#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace rankmeter::detail {

/// A protobuf message, which is encoded as its fields are added.
///
/// Generated classes would need protobuf's library, and a process can load only one version of
/// that: the trainer's. This takes only the inline encoders of protobuf's headers.
class Message {
 public:
  /// Also for a bool or an enum.
  Message& add_integer(int field, std::int64_t value);
  Message& add_double(int field, double value);
  Message& add_bytes(int field, std::string_view bytes);
  Message& add_message(int field, const Message& inner) { return add_bytes(field, inner.bytes_); }
  /// Adds a message of a name and a float, in one step.
  Message& add_named_float(int field, int name_field, std::string_view name, int value_field,
                           float value);
  template <typename Number>
  Message& add_packed(int field, std::span<const Number> values) {
    return add_bytes(field, {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }

  /// Keeps the memory.
  Message& clear();
  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

}  // namespace rankmeter::detail
