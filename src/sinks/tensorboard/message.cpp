#include "sinks/tensorboard/message.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>

namespace rankmeter::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "packed numbers are copied as they are");

using Encoder = google::protobuf::io::CodedOutputStream;

enum class WireType : std::uint8_t { varint = 0, fixed64 = 1, length = 2, fixed32 = 5 };

std::uint8_t* put_tag(int field, WireType type, std::uint8_t* to) {
  return Encoder::WriteTagToArray(
      static_cast<std::uint32_t>(field) << 3U | static_cast<std::uint32_t>(type), to);
}

/// Appends a field's tag, and then the number that `write` encodes.
template <auto write, typename Number>
void append(std::string& bytes, int field, WireType type, Number number) {
  std::array<std::uint8_t, 16> buffer{};
  const std::uint8_t* end = write(number, put_tag(field, type, buffer.data()));
  bytes.append(reinterpret_cast<const char*>(buffer.data()),
               static_cast<std::size_t>(end - buffer.data()));
}

}  // namespace

Message& Message::add_integer(int field, std::int64_t value) {
  append<Encoder::WriteVarint64ToArray>(bytes_, field, WireType::varint,
                                        static_cast<std::uint64_t>(value));
  return *this;
}

Message& Message::add_double(int field, double value) {
  append<Encoder::WriteLittleEndian64ToArray>(bytes_, field, WireType::fixed64,
                                              std::bit_cast<std::uint64_t>(value));
  return *this;
}

Message& Message::add_bytes(int field, std::string_view bytes) {
  append<Encoder::WriteVarint64ToArray>(bytes_, field, WireType::length, bytes.size());
  bytes_ += bytes;
  return *this;
}

Message& Message::add_named_float(int field, int name_field, std::string_view name, int value_field,
                                  float value) {
  assert(std::max({field, name_field, value_field}) < 16 && "so that each tag takes one byte");
  const std::size_t inner = 1 + Encoder::VarintSize64(name.size()) + name.size() + 1 + sizeof value;
  const std::size_t start = bytes_.size();
  bytes_.resize(start + 1 + Encoder::VarintSize64(inner) + inner);
  auto* to = reinterpret_cast<std::uint8_t*>(&bytes_[start]);
  to = Encoder::WriteVarint64ToArray(inner, put_tag(field, WireType::length, to));
  to = Encoder::WriteVarint64ToArray(name.size(), put_tag(name_field, WireType::length, to));
  to += name.copy(reinterpret_cast<char*>(to), name.size());
  Encoder::WriteLittleEndian32ToArray(std::bit_cast<std::uint32_t>(value),
                                      put_tag(value_field, WireType::fixed32, to));
  return *this;
}

Message& Message::clear() {
  bytes_.clear();
  return *this;
}

}  // namespace rankmeter::detail
