// A sender draws a number, stores its letter under that, and rings a bell. So the primary's poll is
// one look at the bell, which writes nothing. Deleting a letter acknowledges it.
#include "comm/c10d/mailbox.hpp"

#include <set>

#include "comm/communicator.hpp"

namespace rankmeter::detail::store {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::string letter_key(std::int64_t number) { return "letter/" + std::to_string(number); }

class StoreMailbox final : public Mailbox {
 public:
  explicit StoreMailbox(Place place) : place_(std::move(place)) {}

  void post(const std::string& letter) override {
    use_store([&](Store& store) {
      posted_ = letter_key(store.add("posted", 1));
      store.set(posted_, letter);
      set_for_sure(store, "bell", "1");
    });
  }

  bool collected() override {
    bool waits = false;
    if (!posted_.empty()) use_store([&](Store& store) { waits = store.check({posted_}); });
    return !waits;
  }

  std::optional<std::string> read_bulletin() override {
    std::optional<std::string> bulletin;
    use_store([&](Store& store) {
      if (store.check({"bulletin"})) bulletin = store.get_to_str("bulletin");
    });
    return bulletin;
  }

  std::vector<std::string> collect() override {
    std::vector<std::string> letters;
    try {
      use_store([&](Store& store) { collect_into(letters, store); });
    } catch (const TransportError&) {
      if (letters.empty()) throw;  // Their senders count the others as collected.
    }
    return letters;
  }

  void announce(const std::string& bulletin) override {
    use_store([&](Store& store) { set_for_sure(store, "bulletin", bulletin); });
  }

 private:
  static constexpr std::size_t letters_per_call = 32;

  /// `set` awaits no answer, so by itself it would not notice a broken connection.
  static void set_for_sure(Store& store, const std::string& key, const std::string& value) {
    store.set(key, value);
    store.check({key});
  }

  void collect_into(std::vector<std::string>& letters, Store& store) {
    rung_ = rung_ || store.check({"bell"});
    if (!rung_) return;
    store.deleteKey("bell");
    for (const std::int64_t drawn = store.add("posted", 0); seen_ < drawn;)
      awaited_.insert(++seen_);
    for (auto number = awaited_.begin(); number != awaited_.end();) {
      if (letters.size() == letters_per_call) return;
      const std::string key = letter_key(*number);
      if (store.check({key})) {
        letters.push_back(store.get_to_str(key));
        store.deleteKey(key);
        number = awaited_.erase(number);
      } else {
        ++number;  // Its sender will ring, unless it has died.
      }
    }
    rung_ = false;
  }

  /// torch prints a warning for each call that fails, so the pause after one grows.
  template <typename Calls>
  void use_store(const Calls& calls) {
    if (Clock::now() < retry_at_) throw TransportError(failure_);
    try {
      if (!store_) {
        store_ = c10::make_intrusive<::c10d::PrefixStore>(place_.job + "/mail", place_.connect());
      }
      calls(*store_);
      pause_ = {};
      return;
    } catch (const c10::Error& error) {
      failure_ = error.what_without_backtrace();
    } catch (const std::exception& error) {
      failure_ = error.what();
    }
    store_.reset();
    retry_at_ = Clock::now() + pause_;
    pause_ = std::clamp<Clock::duration>(2 * pause_, 250ms, 30s);
    throw TransportError(failure_);
  }

  Place place_;
  StorePtr store_;
  std::string failure_;
  Clock::time_point retry_at_;
  Clock::duration pause_{};

  std::string posted_;  // The last letter's key.

  bool rung_ = false;  // Letters may wait although the bell is gone.
  std::int64_t seen_ = 0;
  std::set<std::int64_t> awaited_;
};

}  // namespace

std::shared_ptr<Mailbox> open_mailbox(Place place) {
  return std::make_shared<StoreMailbox>(std::move(place));
}

}  // namespace rankmeter::detail::store
