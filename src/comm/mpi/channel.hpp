// A logger's private MPI communicator, and single messages on it.
#pragma once

#include <mpi.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>

namespace rankmeter::detail::mpi {

/// Throws `TransportError` unless `status` is success.
void check(int status, const char* call);
bool is_running();

/// An operation moves only inside MPI's calls, by one round or fragment in each.
inline constexpr int calls_per_poll = 8;

enum class Tag { letter, bulletin, reduction };

/// A message on its way in or out. MPI may touch its bytes until it ends, so one that is dropped
/// before then leaks them.
class Transfer {
 public:
  Transfer() = default;
  Transfer(Transfer&& other) noexcept { swap(other); }
  Transfer& operator=(Transfer&& other) noexcept;
  ~Transfer();

  /// Does not wait.
  bool ended();
  /// After it has ended.
  std::string take() { return std::move(*bytes_); }

 private:
  friend class Channel;
  void swap(Transfer& other) noexcept;

  MPI_Request request_ = MPI_REQUEST_NULL;
  std::unique_ptr<std::string> bytes_;
};

/// Shared by the communicator and the mailbox, whose threads may both call it once it is `ready`.
class Channel {
 public:
  /// Collective, but does not wait.
  explicit Channel(MPI_Comm parent);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// Whether all ranks have made it. Nothing below may be called before then.
  bool ready();
  [[nodiscard]] MPI_Comm comm() const { return duplicate_->comm; }

  /// It ends only once the peer has begun to receive it.
  Transfer send(std::string bytes, int peer, Tag tag);
  /// Begins to receive the next message, if one has come.
  std::optional<Transfer> receive(int peer, Tag tag);
  /// Never frees the communicator. MPI would hand what is still on its way to a later one.
  void keep() { kept_ = true; }

 private:
  struct Duplicate {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  int rank_ = 0;
  int size_ = 1;
  std::unique_ptr<Duplicate> duplicate_ = std::make_unique<Duplicate>();
  std::atomic<bool> kept_ = false;
};

}  // namespace rankmeter::detail::mpi
