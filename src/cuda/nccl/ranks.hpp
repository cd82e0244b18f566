#pragma once

#include <memory>
#include <vector>

#include "comm/communicator.hpp"
#include "cuda/nccl/communicator.hpp"

namespace rankmeter::detail::cuda {

/// The ranks of a trainer that has only NCCL, from `rankmeter::nccl`. All that would go over the
/// host goes through the logger's own NCCL communicator, on a stream of its own.
///
/// A device's NCCL launches need one order on all ranks, which no background thread can keep. So
/// the thread that flushes does all the work, and there is no mailbox.
///
/// After an abort nothing connects the ranks. So they always hold the identifier of their next
/// communicator, which gives them one try in each outage. A blocking one has none, since its set-up
/// would wait for a dead rank for ever.
///
/// For that try rank 0 keeps a thread and a socket of NCCL's. It comes at the flush or `close`
/// after an outage, and waits twice `timeout` for each part. A rank that is later misses it, unless
/// the trainer's collectives have held the others up. The late rank may first wait a `timeout` of
/// its own in the partial window. Ranks that stay apart each say so and print their own alerts, and
/// under `OnNonfinite::raise` a rank raises alone. "lost" and "rejoined" name no culprit.
///
/// New names, histograms, `each_step` meters, timers and NaNs each add a few small all-reduces to a
/// flush, each of which may wait for `timeout`. `close` may take 1 s more than on other transports.
///
/// A blocking communicator connects inside the call that first needs it, where no timeout helps. So
/// a rank that dies during the set-up can hold the others for longer: if the trainer's is a
/// blocking one that has not been used yet, or before NCCL 2.26.
///
/// It uses the trainer's NCCL, shared or static. Another `device`, or the host transport, is an
/// error.
class NcclRanks final : public Communicator {
 public:
  /// Collective; waits, `timeout` at most for each part of the set-up.
  NcclRanks(const NcclLibrary& library, ncclComm* trainers, Seconds timeout);
  NcclRanks(const NcclRanks&) = delete;
  NcclRanks& operator=(const NcclRanks&) = delete;
  ~NcclRanks() override { nccl_->abort(); }

  /// A flush's all-reduce goes through it too.
  [[nodiscard]] const std::shared_ptr<Nccl>& nccl() const { return nccl_; }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] std::optional<int> global_rank() const override { return global_rank_; }
  [[nodiscard]] std::optional<int> device() const override { return context_.index(); }
  [[nodiscard]] bool allows_threads() const override { return false; }

  void start(Reduction operands) override;
  bool wait(std::chrono::nanoseconds slice) override { return running_->wait(slice); }
  Reduction finish() override { return std::exchange(running_, nullptr)->take(); }

  /// A kernel that waits for a dead rank would hang the trainer's next synchronisation.
  void give_up() noexcept override { nccl_->abort(); }
  void part() noexcept override;
  [[nodiscard]] bool meets_unaided() const override { return next_id_ != NcclLibrary::Id{}; }
  void meet_again(Seconds timeout) override;

 private:
  /// All zeros, but on rank 0 if NCCL gives it one.
  [[nodiscard]] NcclLibrary::Id make_id() const;
  NcclLibrary::Id share_id(ncclComm* trainers, const WaitLimit& limit);
  void await_earlier_work(const WaitLimit& limit) const;
  void join(const NcclLibrary::Id& id, const WaitLimit& limit);
  void find_global_rank(const WaitLimit& limit);
  /// Collective; waits.
  std::vector<double> sum(std::vector<double> values, const WaitLimit& limit);

  NcclLibrary library_;
  int rank_;
  int size_;
  int global_rank_ = -1;
  NcclLibrary::Id next_id_{};
  Context context_;
  OwnedStream stream_;
  std::shared_ptr<Staging> staging_;
  std::shared_ptr<Nccl> nccl_;
  std::unique_ptr<Pending<Reduction>> running_;
};

}  // namespace rankmeter::detail::cuda
