// The device's part of a flush.
#pragma once

#include "cuda/accumulator.hpp"
#include "cuda/nccl/communicator.hpp"
#include "cuda/staging.hpp"
#include "window/header.hpp"

namespace rankmeter::detail::cuda {

/// What one window of that many meters takes of a `Staging` while it is in flight.
std::size_t window_bytes(Slot slots, bool with_nccl);

/// What a flush all-reduces through NCCL: the header, and for each name the `wire::pack` of its
/// host row merged with its device row. The header announces any written row that has no name here.
struct NcclPart {
  Nccl& nccl;
  OwnHeader header{};
  std::span<KnownName* const> names{};
  std::span<const SlotRow> host_rows{};  // By ascending slot.
  wire::Sender sender{};
};

/// Queues the fused kernel and the copy of the rows, and then, unless `part` is null, the
/// all-reduce and the copy of its result. If NCCL was aborted the rows still come, and `reduced`
/// throws.
DeviceWindow end_window(const FlushRequest& request, const NcclPart* part, cudaStream_t stream,
                        Accumulator& accumulator, Staging& staging);

}  // namespace rankmeter::detail::cuda
