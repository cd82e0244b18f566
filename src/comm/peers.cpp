#include "comm/peers.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "comm/launcher.hpp"
#include "kernels/common/row.hpp"

namespace rankmeter::detail {
namespace {

// Bytes cross in a sum to which the other ranks give zeros, six to a double, where they are exact.
constexpr std::size_t bytes_per_word = 6;
constexpr double max_bytes = 0x1p32;

std::size_t words_for(std::size_t bytes) { return (bytes + bytes_per_word - 1) / bytes_per_word; }

void put(std::string_view bytes, std::span<double> words) {
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const std::uint64_t byte = static_cast<unsigned char>(bytes[i]);
    words[i / bytes_per_word] += static_cast<double>(byte << (8 * (i % bytes_per_word)));
  }
}

std::uint64_t whole(double received, double limit) {
  if (!(received >= 0 && received < limit)) throw TransportError("a peer sent a malformed message");
  return static_cast<std::uint64_t>(received);
}

std::string get(std::span<const double> words, std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i) {
    const std::uint64_t word = whole(words[i / bytes_per_word], 0x1p48);
    bytes[i] = static_cast<char>(word >> (8 * (i % bytes_per_word)));
  }
  return bytes;
}

}  // namespace

Peers::Peers(std::shared_ptr<Communicator> communicator, const WaitLimit& limit)
    : communicator_(std::move(communicator)),
      limit_(limit),
      rank_(communicator_ ? communicator_->rank() : 0),
      size_(communicator_ ? communicator_->size() : 1),
      global_rank_(global_rank_of(communicator_.get())) {}

Reduction Peers::all_reduce(Reduction operands) {
  if (size_ == 1) return operands;
  assert(communicator_ && "an all-reduce after the communicator was released");
  assert(std::ranges::none_of(operands.maxima, [](double word) { return std::isnan(word); }));
  const std::size_t sums = operands.sums.size();
  const std::size_t maxima = operands.maxima.size();
  try {
    communicator_->start(std::move(operands));
    if (!limit_.wait([&](auto slice) { return communicator_->wait(slice); })) {
      unfinished_ = true;
      throw TransportError(limit_.lateness(other_ranks));
    }
    Reduction result = communicator_->finish();
    if (result.sums.size() != sums || result.maxima.size() != maxima) {
      throw TransportError("an all-reduce returned the wrong length");
    }
    return result;
  } catch (const std::exception& error) {
    communicator_->give_up();
    throw TransportError(error.what());
  }
}

std::string Peers::first(std::string_view bytes) {
  // One exact number says which rank is the lowest with bytes, and how many it has.
  const double bid = (wire::max_ranks - rank_) * max_bytes + static_cast<double>(bytes.size());
  const double best = all_reduce({.maxima = {bytes.empty() ? 0 : bid}}).maxima[0];
  if (best == 0) return {};
  const std::size_t size = whole(best, 0x1p53) % static_cast<std::uint64_t>(max_bytes);
  std::vector<double> words(words_for(size));
  if (best == bid) put(bytes, words);
  return get(all_reduce({.sums = std::move(words)}).sums, size);
}

std::vector<std::string> Peers::gather(std::string_view bytes) {
  std::vector<std::string> own(static_cast<std::size_t>(size_));
  own[static_cast<std::size_t>(rank_)] = bytes;
  return merge(own);
}

std::vector<std::string> Peers::merge(const std::vector<std::string>& own) {
  std::vector<double> sizes;
  sizes.reserve(own.size());
  for (const std::string& bytes : own) sizes.push_back(static_cast<double>(bytes.size()));
  sizes = all_reduce({.sums = std::move(sizes)}).sums;

  std::vector<std::size_t> starts = {0};
  for (const double size : sizes)
    starts.push_back(starts.back() + words_for(whole(size, max_bytes)));
  std::vector<double> words(starts.back());
  for (std::size_t i = 0; i < own.size(); ++i) put(own[i], std::span(words).subspan(starts[i]));
  if (!words.empty()) words = all_reduce({.sums = std::move(words)}).sums;

  std::vector<std::string> all;
  all.reserve(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    all.push_back(get(std::span(words).subspan(starts[i]), whole(sizes[i], max_bytes)));
  }
  return all;
}

void Peers::barrier() { all_reduce({.sums = {0}}); }

bool Peers::resume() {
  assert(unfinished_);
  try {
    if (!communicator_->wait({})) return false;
    communicator_->finish();
    unfinished_ = false;
    return true;
  } catch (const std::exception&) {
    unfinished_ = false;
    return false;
  }
}

std::shared_ptr<Mailbox> Peers::open_mailbox() try {
  return size_ > 1 ? communicator_->open_mailbox() : nullptr;
} catch (const std::exception& error) {
  throw TransportError(error.what());
}

void Peers::restart(std::uint64_t epoch) try {
  unfinished_ = false;
  if (!communicator_->meets_unaided()) return communicator_->restart(epoch);
  // The late rank has yet to wait a timeout of its own, in the window that the others gave up.
  communicator_->meet_again(2 * limit_.timeout());
} catch (const std::exception& error) {
  throw TransportError(error.what());
}

void Peers::release() {
  if (const auto last = std::exchange(communicator_, nullptr)) last->part();
}

}  // namespace rankmeter::detail
