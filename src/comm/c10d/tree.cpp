#include "comm/c10d/tree.hpp"

#include <algorithm>

namespace rankmeter::detail::store {

Reduction Tree::all_reduce(Reduction operands) {
  constexpr std::size_t max_piece = 1 << 19;  // TCPStore refuses values over 8 MiB.
  if (!connected_) connect();
  std::vector<double> all = operands.sums;
  all.insert(all.end(), operands.maxima.begin(), operands.maxima.end());
  const std::size_t sums = operands.sums.size();
  std::size_t done = 0;
  do {  // An empty all-reduce is still a barrier.
    const auto piece = std::span(all).subspan(done, std::min(all.size() - done, max_piece));
    reduce_piece(piece, sums - std::min(sums, done));
    done += piece.size();
  } while (done < all.size());
  std::ranges::copy(std::span(all).first(sums), operands.sums.begin());
  std::ranges::copy(std::span(all).subspan(sums), operands.maxima.begin());
  return operands;
}

std::shared_ptr<Tree> Tree::successor(std::uint64_t epoch) const {
  auto next = std::make_shared<Tree>(place_, nullptr);
  next->epoch_ = epoch;
  next->earlier_epoch_ = connected_ ? epoch_ : earlier_epoch_;
  return next;
}

std::string Tree::key(std::uint64_t epoch, int child, const char* direction) const {
  return place_.job + "/" + std::to_string(epoch) + "/" + std::to_string(child) + "/" + direction;
}

void Tree::connect() {
  store_ = place_.connect();
  tidy(earlier_epoch_);  // Its connection may have broken before it could.
  connected_ = true;
}

void Tree::tidy(std::uint64_t epoch) {
  store_->deleteKey(key(epoch, place_.rank, "up"));
  for (const int child : place_.children()) store_->deleteKey(key(epoch, child, "down"));
}

/// Adds the first `sums` values over the ranks, and takes the maximum of the rest.
void Tree::reduce_piece(std::span<double> values, std::size_t sums) {
  const std::vector<int> children = place_.children();
  std::vector<double> theirs(values.size());
  for (const int child : children) {
    receive(child, up(child), theirs);
    store_->deleteKey(up(child));
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = i < sums ? values[i] + theirs[i] : std::max(values[i], theirs[i]);
    }
  }
  if (place_.rank > 0) {
    send(up(place_.rank), values);
    receive(place_.parent(), down(place_.rank), values);
  }
  for (const int child : children) send(down(child), values);
  // A rank ends after all those below it, so rank 0, which may host the store, ends last.
  for (const int child : children) await(down(child), false);
  if (place_.rank > 0) store_->deleteKey(down(place_.rank));
}

void Tree::send(const std::string& key, std::span<const double> values) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
  store_->set(key, std::vector(bytes, bytes + values.size_bytes()));
}

void Tree::receive(int peer, const std::string& key, std::span<double> values) {
  await(key, true);
  const std::vector<std::uint8_t> bytes = store_->get(key);
  if (bytes.size() != values.size_bytes()) {
    throw TransportError("rank " + std::to_string(peer) + " is in another all-reduce");
  }
  std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(values.data()));
}

void Tree::await(const std::string& key, bool present) {
  poll_until([&] {
    if (!abandoned_) return store_->check({key}) == present;
    tidy(epoch_);
    throw TransportError("the all-reduce was given up");
  });
}

}  // namespace rankmeter::detail::store
