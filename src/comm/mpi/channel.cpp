#include "comm/mpi/channel.hpp"

#include <array>
#include <utility>

#include "comm/communicator.hpp"

namespace rankmeter::detail::mpi {

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw TransportError(std::string(call) + " failed: " + text.data());
}

bool is_running() {
  int initialised = 0;
  int finalised = 0;
  MPI_Initialized(&initialised);
  MPI_Finalized(&finalised);
  return initialised != 0 && finalised == 0;
}

Transfer& Transfer::operator=(Transfer&& other) noexcept {
  swap(other);
  return *this;
}

Transfer::~Transfer() {
  if (request_ == MPI_REQUEST_NULL) return;
  [[maybe_unused]] const auto* abandoned = bytes_.release();
}

void Transfer::swap(Transfer& other) noexcept {
  std::swap(request_, other.request_);
  std::swap(bytes_, other.bytes_);
}

bool Transfer::ended() {
  int done = 0;
  if (request_ != MPI_REQUEST_NULL)
    check(MPI_Test(&request_, &done, MPI_STATUS_IGNORE), "MPI_Test");
  return request_ == MPI_REQUEST_NULL;
}

Channel::Channel(MPI_Comm parent) {
  check(MPI_Comm_rank(parent, &rank_), "MPI_Comm_rank");
  check(MPI_Comm_size(parent, &size_), "MPI_Comm_size");
  // The duplicate is made without blocking, so that the wait for it has a deadline too.
  if (size_ == 1) return;
  check(MPI_Comm_idup(parent, &duplicate_->comm, &duplicate_->request), "MPI_Comm_idup");
}

Channel::~Channel() {
  if (duplicate_->request != MPI_REQUEST_NULL) {
    // MPI can neither cancel nor free a collective, and may yet write its result.
    [[maybe_unused]] const Duplicate* abandoned = duplicate_.release();
  } else if (!kept_ && comm() != MPI_COMM_NULL && is_running()) {
    int unread = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm(), &unread, MPI_STATUS_IGNORE);
    if (unread == 0) MPI_Comm_free(&duplicate_->comm);
  }
}

bool Channel::ready() {
  if (duplicate_->request == MPI_REQUEST_NULL) return true;
  int done = 0;
  check(MPI_Test(&duplicate_->request, &done, MPI_STATUS_IGNORE), "MPI_Comm_idup");
  // A duplicate inherits its parent's handler, which aborts the job.
  if (done != 0) MPI_Comm_set_errhandler(comm(), MPI_ERRORS_RETURN);
  return done != 0;
}

Transfer Channel::send(std::string bytes, int peer, Tag tag) {
  keep();
  Transfer transfer;
  transfer.bytes_ = std::make_unique<std::string>(std::move(bytes));
  check(MPI_Issend(transfer.bytes_->data(), static_cast<int>(transfer.bytes_->size()), MPI_BYTE,
                   peer, static_cast<int>(tag), comm(), &transfer.request_),
        "MPI_Issend");
  return transfer;
}

std::optional<Transfer> Channel::receive(int peer, Tag tag) {
  int found = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status;
  check(MPI_Improbe(peer, static_cast<int>(tag), comm(), &found, &message, &status), "MPI_Improbe");
  if (found == 0) return std::nullopt;
  keep();
  int size = 0;
  MPI_Get_count(&status, MPI_BYTE, &size);
  Transfer transfer;
  transfer.bytes_ = std::make_unique<std::string>(static_cast<std::size_t>(size), '\0');
  // The rest of a long message comes only while its sender runs.
  check(MPI_Imrecv(transfer.bytes_->data(), size, MPI_BYTE, &message, &transfer.request_),
        "MPI_Imrecv");
  return transfer;
}

}  // namespace rankmeter::detail::mpi
