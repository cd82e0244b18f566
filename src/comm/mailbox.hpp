// The seam to a second, rarely used channel between the primary and each other rank.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace rankmeter::detail {

/// A store takes values of 8 MiB at most.
inline constexpr std::size_t max_letter_bytes = std::size_t{4} << 20U;

/// It works while all-reduces hang or have failed, and while some ranks are dead. It carries
/// nothing until it is called, so a rank that makes no call costs the others nothing.
///
/// One thread at a time calls it, beside the one that calls the communicator. No call waits for a
/// rank, but any may block while the link is down. A call that throws may be made again later, and
/// works once the link does. Letters and bulletins are any bytes, and never empty.
class Mailbox {
 public:
  virtual ~Mailbox() = default;

  // On other ranks than the primary.

  /// Sends a letter to the primary. The one before it has been `collected`.
  virtual void post(const std::string& letter) = 0;
  /// Whether the primary has collected the last letter.
  virtual bool collected() = 0;
  /// The latest bulletin, if there is any that this rank has not been given yet. It may also
  /// repeat the last one.
  virtual std::optional<std::string> read_bulletin() = 0;

  // On the primary.

  /// Some of the letters that have come, and none only if none waits.
  virtual std::vector<std::string> collect() = 0;
  /// Replaces the bulletin, which is a few dozen bytes. A rank that never reads costs no memory
  /// that grows.
  virtual void announce(const std::string& bulletin) = 0;
};

}  // namespace rankmeter::detail
