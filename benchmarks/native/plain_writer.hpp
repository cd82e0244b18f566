#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <mutex>
#include <string>
#include <string_view>

#include "event.pb.h"
#include "measuring.hpp"

namespace bench {

/// What a small C++ library for TensorBoard does with a scalar: it serialises one `Event`, takes
/// two table-driven CRCs, and writes to a stream under a mutex. It never syncs.
class PlainWriter {
 public:
  explicit PlainWriter(const Path& dir) {
    std::filesystem::create_directories(dir);
    file_.open(dir / "events.out.tfevents.plain", std::ios::binary);
  }

  void add_scalar(const std::string& tag, std::int64_t step, double value) {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    Event event;
    event.set_wall_time(std::chrono::duration<double>(now).count());
    event.set_step(step);
    Summary::Value& entry = *event.mutable_summary()->add_value();
    entry.set_tag(tag);
    entry.set_simple_value(static_cast<float>(value));
    const std::string bytes = event.SerializeAsString();

    const std::uint64_t length = bytes.size();
    const std::uint32_t length_crc = masked_crc(bytes_of(length));
    const std::uint32_t crc = masked_crc(bytes);
    const std::lock_guard lock(mutex_);
    for (const std::string_view piece :
         {bytes_of(length), bytes_of(length_crc), std::string_view(bytes), bytes_of(crc)}) {
      file_.write(piece.data(), static_cast<std::streamsize>(piece.size()));
    }
  }

 private:
  template <typename Integer>
  static std::string_view bytes_of(const Integer& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
  }

  static std::uint32_t masked_crc(std::string_view bytes) {
    static constexpr auto table = [] {
      std::array<std::uint32_t, 256> crcs{};
      for (std::uint32_t byte = 0; byte < crcs.size(); ++byte) {
        std::uint32_t& crc = crcs[byte] = byte;
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82f63b78);
      }
      return crcs;
    }();
    std::uint32_t crc = ~0U;
    for (const char byte : bytes) crc = (crc >> 8U) ^ table[(crc ^ std::uint8_t(byte)) & 0xffU];
    return std::rotr(~crc, 15) + 0xa282ead8;
  }

  std::mutex mutex_;
  std::ofstream file_;
};

}  // namespace bench
