// Values as bytes, for other ranks of the same job, which share a byte order.
#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "comm/communicator.hpp"
#include "rankmeter/report.hpp"

namespace rankmeter::detail {
namespace packing {

template <typename T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <typename T>
concept Sequence = requires(T& sequence) { sequence.resize(0); };

/// A struct of ours lists its members in a static function of this name.
template <typename T>
auto members(T& value) {
  if constexpr (std::is_same_v<std::remove_const_t<T>, Alert>) {
    return std::tie(value.meter, value.step, value.rank, value.host, value.nan_count,
                    value.inf_count, value.ranks_affected, value.world_size, value.note,
                    value.module, value.phase, value.followed, value.rank_uncertain,
                    value.global_rank);
  } else if constexpr (std::is_same_v<std::remove_const_t<T>, Reduction>) {
    return std::tie(value.sums, value.maxima);
  } else {
    return T::members(value);
  }
}

template <typename T>
void write(std::string& bytes, const T& value) {
  if constexpr (Number<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (Sequence<T>) {
    write(bytes, value.size());
    if constexpr (std::is_same_v<T, std::string>) {
      bytes += value;
    } else {
      for (const auto& element : value) write(bytes, element);
    }
  } else {
    std::apply([&](const auto&... member) { (write(bytes, member), ...); }, members(value));
  }
}

inline void require(bool holds) {
  if (!holds) throw TransportError("a peer sent a malformed message");
}

template <typename T>
void read(std::string_view& bytes, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    unsigned char byte = 0;
    read(bytes, byte);
    require(byte <= 1);
    value = byte == 1;
  } else if constexpr (Number<T>) {
    require(bytes.size() >= sizeof value);
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    bytes.remove_prefix(sizeof value);
  } else if constexpr (Sequence<T>) {
    std::size_t size = 0;
    read(bytes, size);
    require(size <= bytes.size());
    if constexpr (std::is_same_v<T, std::string>) {
      value = bytes.substr(0, size);
      bytes.remove_prefix(size);
    } else {
      value.resize(size);
      for (auto& element : value) read(bytes, element);
    }
  } else {
    std::apply([&](auto&... member) { (read(bytes, member), ...); }, members(value));
  }
}

}  // namespace packing

template <typename T>
std::string to_bytes(const T& value) {
  std::string bytes;
  packing::write(bytes, value);
  return bytes;
}

/// Throws `TransportError` if they are too few or too many.
template <typename T>
T from_bytes(std::string_view bytes) {
  T value{};
  packing::read(bytes, value);
  packing::require(bytes.empty());
  return value;
}

}  // namespace rankmeter::detail
