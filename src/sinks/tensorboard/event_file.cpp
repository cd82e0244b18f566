#include "sinks/tensorboard/event_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <charconv>
#include <climits>
#include <cstdint>
#include <utility>

#include "base/clock.hpp"
#include "sinks/tensorboard/crc32c.hpp"
#include "sinks/tensorboard/event.hpp"

namespace rankmeter::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view name_prefix = "events.out.tfevents.";

template <typename Integer>
std::string_view bytes_of(const Integer& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::uint32_t masked_crc(std::string_view bytes) {
  return std::rotr(crc32c(bytes), 15) + 0xa282ead8;
}

/// Calls `take` with the pieces of the record that holds `payload`.
template <typename Take>
void frame(std::string_view payload, Take take) {
  const std::uint64_t length = payload.size();
  const std::uint32_t length_crc = masked_crc(bytes_of(length));
  const std::uint32_t payload_crc = masked_crc(payload);
  take({bytes_of(length), bytes_of(length_crc), payload, bytes_of(payload_crc)});
}

using Pieces = std::initializer_list<std::string_view>;

std::string first_record(Purge purge) {
  const Message event = Event::file_version(
      seconds_since_1970(), purge == Purge::by_tag ? "brain.Event:1" : "brain.Event:2");
  std::string record;
  frame(event.bytes(), [&](Pieces pieces) {
    for (const std::string_view piece : pieces) record += piece;
  });
  return record;
}

std::string host_for_file_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  std::ranges::replace(name, '/', '_');
  return name.data();
}

std::string name_after(const std::string& last) {
  static std::atomic<int> made = 0;
  const auto named_at = [number = ++made](std::uint64_t seconds) {
    return fmt::format("{}{:010}.{}.{}.{}", name_prefix, seconds, host_for_file_name(), ::getpid(),
                       number);
  };
  std::string name = named_at(static_cast<std::uint64_t>(seconds_since_1970()));
  if (name <= last && last.starts_with(name_prefix)) {
    // The last start was in this second, or on a host whose clock runs ahead.
    std::uint64_t seconds = 0;
    std::from_chars(last.data() + name_prefix.size(), last.data() + last.size(), seconds);
    name = named_at(seconds + 1);
  }
  return name > last ? name : last + ".1";  // Another writer's file may have any name.
}

}  // namespace

EventFile::EventFile(std::shared_ptr<Folder> folder, EventFileStyle style)
    : RecordFile(std::move(folder), /*mended_bytes=*/0), style_(std::move(style)) {
  start();
}

void EventFile::add(std::string_view event, Size size) {
  frame(event, [&](Pieces pieces) { add_record(pieces, size); });
}

std::string EventFile::next_file(Ending ending) {
  // An empty file is tried again, so that a full disk gathers no more.
  const bool usable =
      !name_.empty() && (ending == Ending::whole || (ending == Ending::failed && !begun_));
  if (usable && !style_.stays_last) return name_;
  std::string last = name_;
  for (const std::string& name : folder().list()) {
    if (is_event_file(name)) last = std::max(last, name);
  }
  if (usable && (last == name_ || !last.starts_with(name_prefix))) return name_;
  if (last != name_) folder().job().look_around();
  begun_ = false;
  return name_ = name_after(last) + style_.suffix;
}

void EventFile::write(File& file, const std::function<void()>& batch) {
  if (file.size() == 0) {
    append(file, first_record(style_.purge));
    begun_ = true;
  }
  if (!begun_) refuse();  // Its first record is torn.
  batch();
}

}  // namespace rankmeter::detail
