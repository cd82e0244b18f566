#include "comm/mpi/mailbox.hpp"

#include <deque>
#include <list>

#include "comm/communicator.hpp"

namespace rankmeter::detail::mpi {
namespace {

class MpiMailbox final : public Mailbox {
 public:
  explicit MpiMailbox(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

  void post(const std::string& letter) override {
    require_mpi();
    letter_ = channel_->send(letter, 0, Tag::letter);
  }

  bool collected() override {
    require_mpi();
    for (int i = 0; i < calls_per_poll; ++i) {
      if (letter_.ended()) return true;
    }
    return false;
  }

  std::optional<std::string> read_bulletin() override {
    require_mpi();
    std::optional<std::string> latest;
    begin_to_receive(0, Tag::bulletin);
    for (; !incoming_.empty() && incoming_.front().ended(); incoming_.pop_front()) {
      latest = incoming_.front().take();
    }
    return latest;
  }

  std::vector<std::string> collect() override {
    require_mpi();
    send_bulletin();
    begin_to_receive(MPI_ANY_SOURCE, Tag::letter);
    std::vector<std::string> letters;
    for (int i = 0; i < calls_per_poll; ++i) {
      incoming_.remove_if([&](Transfer& letter) {
        if (!letter.ended()) return false;
        letters.push_back(letter.take());
        return true;
      });
    }
    return letters;
  }

  void announce(const std::string& bulletin) override {
    require_mpi();
    bulletin_ = bulletin;
    readers_.resize(static_cast<std::size_t>(channel_->size()));
    for (Reader& reader : readers_) reader.owed = true;
    send_bulletin();
  }

 private:
  /// A rank with that many unread gets the latest bulletin only once it has read some.
  static constexpr std::size_t max_unread = 8;

  struct Reader {
    std::list<Transfer> unread;
    bool owed = false;
  };

  static void require_mpi() {
    if (!is_running()) throw TransportError("MPI has been finalised");
  }

  void begin_to_receive(int peer, Tag tag) {
    for (int misses = 0; misses < calls_per_poll;) {
      if (auto message = channel_->receive(peer, tag)) {
        incoming_.push_back(std::move(*message));
      } else {
        ++misses;
      }
    }
  }

  void send_bulletin() {
    for (std::size_t rank = 1; rank < readers_.size(); ++rank) {
      auto& [unread, owed] = readers_[rank];
      if (!owed) continue;
      while (!unread.empty() && unread.front().ended()) unread.pop_front();
      if (unread.size() == max_unread) continue;
      unread.push_back(channel_->send(bulletin_, static_cast<int>(rank), Tag::bulletin));
      owed = false;
    }
  }

  std::shared_ptr<Channel> channel_;
  Transfer letter_;
  std::list<Transfer> incoming_;
  std::string bulletin_;
  std::deque<Reader> readers_;  // By rank.
};

}  // namespace

std::shared_ptr<Mailbox> open_mailbox(std::shared_ptr<Channel> channel) {
  return std::make_shared<MpiMailbox>(std::move(channel));
}

}  // namespace rankmeter::detail::mpi
