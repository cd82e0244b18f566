#include "comm/mpi/tree.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <span>
#include <utility>

namespace rankmeter::detail::mpi {
namespace {

constexpr int fan_in = 8;

// A message is its epoch, the sums and the maxima.

std::uint64_t epoch_of(const std::string& message) {
  std::uint64_t epoch = 0;
  std::memcpy(&epoch, message.data(), std::min(sizeof epoch, message.size()));
  return epoch;
}

template <typename Number>
std::span<char> bytes_of(std::span<Number> numbers) {
  return {reinterpret_cast<char*>(numbers.data()), numbers.size_bytes()};
}

}  // namespace

Tree::Tree(Channel& channel) : channel_(channel) {
  const int rank = channel.rank();
  if (rank > 0) parent_ = Edge{(rank - 1) / fan_in};
  const int last = std::min((rank + 1) * fan_in, channel.size() - 1);
  for (int child = rank * fan_in + 1; child <= last; ++child) children_.push_back({child});
}

void Tree::start(std::uint64_t epoch, Reduction operands) {
  epoch_ = epoch;
  values_ = std::move(operands);
  if (parent_) parent_->heard = parent_->told = false;
  for (Edge& child : children_) child.heard = child.told = false;
}

bool Tree::advance() {
  // Children are added in their order, so that a sum does not depend on who came first.
  for (Edge& child : children_) {
    if (child.heard) continue;
    const std::optional<Reduction> theirs = receive(child);
    if (!theirs) return false;
    std::ranges::transform(values_.sums, theirs->sums, values_.sums.begin(), std::plus());
    std::ranges::transform(values_.maxima, theirs->maxima, values_.maxima.begin(),
                           std::ranges::max);
  }
  if (parent_ && !parent_->heard) {
    send(*parent_);
    std::optional<Reduction> result = receive(*parent_);
    if (!result) return false;
    values_ = std::move(*result);
  }
  // Nobody drives a message on once the all-reduce has ended.
  bool delivered = true;
  for (Edge& child : children_) {
    send(child);
    delivered = child.outgoing.back().ended() && delivered;
  }
  return delivered && (!parent_ || parent_->outgoing.back().ended());
}

std::optional<Reduction> Tree::receive(Edge& edge) {
  while (edge.held.empty() || epoch_of(edge.held) != epoch_) {
    if (!edge.incoming) edge.incoming = channel_.receive(edge.peer, Tag::reduction);
    if (!edge.incoming || !edge.incoming->ended()) return std::nullopt;
    edge.held = edge.incoming->take();
    edge.incoming.reset();
  }
  const std::string message = std::exchange(edge.held, {});
  Reduction theirs = values_;
  const auto sums = bytes_of<double>(theirs.sums);
  const auto maxima = bytes_of<double>(theirs.maxima);
  if (message.size() != sizeof epoch_ + sums.size() + maxima.size()) {
    throw TransportError("rank " + std::to_string(edge.peer) + " is in another all-reduce");
  }
  message.copy(sums.data(), sums.size(), sizeof epoch_);
  message.copy(maxima.data(), maxima.size(), sizeof epoch_ + sums.size());
  edge.heard = true;
  return theirs;
}

void Tree::send(Edge& edge) {
  if (std::exchange(edge.told, true)) return;
  edge.outgoing.remove_if([](Transfer& earlier) { return earlier.ended(); });
  std::string message;
  for (const auto part : {bytes_of<std::uint64_t>({&epoch_, 1}), bytes_of<double>(values_.sums),
                          bytes_of<double>(values_.maxima)}) {
    message.append(part.begin(), part.end());
  }
  edge.outgoing.push_back(channel_.send(std::move(message), edge.peer, Tag::reduction));
}

}  // namespace rankmeter::detail::mpi
