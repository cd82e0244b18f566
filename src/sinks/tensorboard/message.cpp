#include "sinks/tensorboard/message.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <bit>

namespace rankmeter::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "packed numbers are copied as they are");

using Encoder = google::protobuf::io::CodedOutputStream;

enum class WireType : std::uint8_t { varint = 0, fixed64 = 1, length = 2, fixed32 = 5 };

/// Appends a field's tag, and then the number that `write` encodes.
template <auto write, typename Number>
void append(std::string& bytes, int field, WireType type, Number number) {
  std::array<std::uint8_t, 16> buffer{};
  const auto tag = static_cast<std::uint32_t>(field) << 3U | static_cast<std::uint32_t>(type);
  const std::uint8_t* end = write(number, Encoder::WriteTagToArray(tag, buffer.data()));
  bytes.append(reinterpret_cast<const char*>(buffer.data()),
               static_cast<std::size_t>(end - buffer.data()));
}

}  // namespace

Message& Message::add_integer(int field, std::int64_t value) {
  append<Encoder::WriteVarint64ToArray>(bytes_, field, WireType::varint,
                                        static_cast<std::uint64_t>(value));
  return *this;
}

Message& Message::add_float(int field, float value) {
  append<Encoder::WriteLittleEndian32ToArray>(bytes_, field, WireType::fixed32,
                                              std::bit_cast<std::uint32_t>(value));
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

Message& Message::clear() {
  bytes_.clear();
  return *this;
}

}  // namespace rankmeter::detail
