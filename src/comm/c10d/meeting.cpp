// Keys outlive an elastic restart, and nodes can disagree on how many restarts there were. So an
// edge's name is proved fresh: the child announces a random key, the parent puts a random name
// there, and the child answers under that name. A dead child's announcement is never answered.
// Rank 0's name for the job then goes down these edges.
#include "comm/c10d/meeting.hpp"

#include <random>

#include "comm/communicator.hpp"

namespace rankmeter::detail::store {
namespace {

std::string random_key() {
  std::random_device source;
  return std::to_string(std::uniform_int_distribution<std::uint64_t>()(source));
}

std::string door(int child) { return "child/" + std::to_string(child); }

class Meeting {
 public:
  Meeting(Store& store, Seconds timeout) : store_(store), timeout_(timeout) {}

  std::string announce(int rank) {
    std::string key = random_key();
    store_.set(door(rank), key);
    return key;
  }

  /// Returns the key at which the child awaits the job's name.
  std::string admit(int child) {
    const std::string edge = random_key();
    std::string announced;
    await(child, [&] {
      if (store_.check({edge})) return true;
      if (!store_.check({door(child)})) return false;
      if (std::string key = store_.get_to_str(door(child)); key != announced) {
        announced = std::move(key);
        store_.set(announced, edge);
      }
      return false;
    });
    for (const std::string& key : {door(child), announced, edge}) store_.deleteKey(key);
    return edge + "/job";
  }

  /// Returns the job's name. By then the door is free for this rank's next communicator.
  std::string join(int parent, const std::string& announced) {
    await(parent, [&] { return store_.check({announced}); });
    const std::string edge = store_.get_to_str(announced);
    store_.set(edge, "");
    const std::string key = edge + "/job";
    await(parent, [&] { return store_.check({key}); }, "has come, but waits for another rank");
    std::string job = store_.get_to_str(key);
    store_.deleteKey(key);
    return job;
  }

  /// So that rank 0, which may host the store, does not leave before its children have the name.
  void await_reading(int child, const std::string& key) {
    await(child, [&] { return !store_.check({key}); });
  }

 private:
  template <typename Condition>
  void await(int peer, const Condition& holds, const char* complaint = "did not answer in time") {
    poll_until([&] {
      const bool last = std::chrono::steady_clock::now() - start_ > timeout_;
      if (holds()) return true;
      if (last) throw TransportError("rank " + std::to_string(peer) + " " + complaint);
      return false;
    });
  }

  Store& store_;
  Seconds timeout_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace

std::string meet(const Place& place, Store& store, Seconds timeout) {
  Meeting meeting(store, timeout);
  const std::string announced = place.rank > 0 ? meeting.announce(place.rank) : "";
  std::vector<std::pair<int, std::string>> edges;
  for (const int child : place.children()) edges.emplace_back(child, meeting.admit(child));
  std::string job = place.rank > 0 ? meeting.join(place.parent(), announced) : random_key();
  for (const auto& [child, key] : edges) store.set(key, job);
  for (const auto& [child, key] : edges) meeting.await_reading(child, key);
  return job;
}

}  // namespace rankmeter::detail::store
