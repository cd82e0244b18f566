#include "cuda/flush.hpp"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

namespace rankmeter::detail::cuda {
namespace {

/// Up to this many, to copy all rows costs less than to send the device a list of the written ones.
constexpr Slot few_slots = 1024;

/// The transfer of an all-reduce holds its operands, and behind them what the kernel packs them
/// from, so that one copy takes it all to the device.
struct UploadOffsets {
  UploadOffsets(std::size_t names, std::size_t host_row_count, std::size_t device_row_count)
      : operands(names),
        host_rows(operands.bytes()),
        sources(host_rows + host_row_count * sizeof(Row)),
        unnamed(sources + names * sizeof(WireSource)),
        bytes(unnamed + device_row_count * sizeof(std::int32_t)) {}

  Operands operands;
  std::size_t host_rows;
  std::size_t sources;
  std::size_t unnamed;
  std::size_t bytes;
};

/// The index of `slot` among ascending ones, or -1.
template <typename Range, typename SlotOf = std::identity>
std::int32_t index_of(Slot slot, const Range& range, SlotOf slot_of = {}) {
  const auto found = std::ranges::lower_bound(range, slot, {}, slot_of);
  const bool there = found != range.end() && std::invoke(slot_of, *found) == slot;
  return there ? static_cast<std::int32_t>(found - range.begin()) : -1;
}

/// Uploads the host's side of the all-reduce, and points `job` at it. `slots` are those whose rows
/// on the device may hold writes.
Transfer upload(const NcclPart& part, std::span<const Slot> slots, Staging& staging,
                cudaStream_t stream, FlushJob& job) {
  const UploadOffsets offsets(part.names.size(), part.host_rows.size(), slots.size());
  const std::size_t maxima = offsets.operands.maxima_offset();
  Transfer transfer = staging.lend(offsets.bytes, stream);
  std::ranges::transform(part.host_rows, transfer.host<Row>(offsets.host_rows), &SlotRow::row);

  const auto ended_row = [&](std::int32_t index) {
    return job.slots != nullptr ? index : slots[static_cast<std::size_t>(index)] - job.first;
  };
  std::vector<bool> named(slots.size());
  std::size_t named_on_host = 0;
  auto* source = transfer.host<WireSource>(offsets.sources);
  for (const KnownName* name : part.names) {
    const std::int32_t on_host = index_of(name->slot, part.host_rows, &SlotRow::slot);
    const std::int32_t on_device = index_of(name->slot, slots);
    if (on_host >= 0) ++named_on_host;
    if (on_device >= 0) named[static_cast<std::size_t>(on_device)] = true;
    *source++ = {on_device >= 0 ? ended_row(on_device) : -1, on_host, name->key->kind};
  }

  OwnHeader header = part.header;
  if (named_on_host < part.host_rows.size()) announce_extras(header);
  std::ranges::copy(header.sums, transfer.host<double>());
  std::ranges::copy(header.maxima, transfer.host<double>(maxima));
  // Only the device knows whether the others were written, as by a graph's replay.
  auto* unnamed = transfer.host<std::int32_t>(offsets.unnamed);
  for (std::size_t i = 0, end = has_extras(header) ? 0 : slots.size(); i < end; ++i) {
    if (!named[i]) unnamed[job.unnamed_count++] = ended_row(static_cast<std::int32_t>(i));
  }
  transfer.upload(offsets.unnamed + job.unnamed_count * sizeof(std::int32_t));

  job.sender = part.sender;
  job.source_count = static_cast<int>(part.names.size());
  job.sources = transfer.device<WireSource>(offsets.sources);
  job.host_rows = transfer.device<Row>(offsets.host_rows);
  job.sums = transfer.device<double>() + wire::header_sums;
  job.maxima = transfer.device<double>(maxima) + wire::header_maxima;
  job.unnamed = transfer.device<std::int32_t>(offsets.unnamed);
  job.extras = transfer.device<double>() + extras_word;
  return transfer;
}

/// `rows` are those of `slots`, or without a `list`, of all slots from `first` on.
std::vector<SlotRow> written_rows(const Row* rows, std::span<const Slot> slots, bool list,
                                  Slot first) {
  std::vector<SlotRow> result;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const Row& row = rows[list ? i : static_cast<std::size_t>(slots[i] - first)];
    if (written(row)) result.push_back({slots[i], row});
  }
  return result;
}

}  // namespace

std::size_t window_bytes(Slot slots, bool with_nccl) {
  const auto count = static_cast<std::size_t>(slots);
  return Staging::footprint(count * sizeof(Row)) +
         (with_nccl ? Staging::footprint(UploadOffsets(count, count, count).bytes) : 0);
}

DeviceWindow end_window(const FlushRequest& request, const NcclPart* part, cudaStream_t stream,
                        Accumulator& accumulator, Staging& staging) {
  std::vector<Slot> slots = accumulator.take_written(request.first, request.end);
  const Slot all = request.end - request.first;
  const bool list = all > few_slots && std::ssize(slots) < all / 2;
  FlushJob job{.first = list ? 0 : request.first,
               .count = list ? static_cast<std::int32_t>(slots.size()) : all};

  // The list comes first in the rows' transfer.
  const std::size_t rows_offset = list ? Staging::footprint(slots.size() * sizeof(Slot)) : 0;
  const std::size_t bytes = rows_offset + job.count * sizeof(Row);
  Transfer rows = staging.lend(bytes, stream);
  job.ended = rows.device<Row>(rows_offset);
  if (list) {
    std::ranges::copy(slots, rows.host<Slot>());
    rows.upload(slots.size() * sizeof(Slot));
    job.slots = rows.device<Slot>();
  }
  std::optional<Transfer> operands;
  if (part != nullptr) operands.emplace(upload(*part, slots, staging, stream, job));

  accumulator.flush(job, stream);
  rows.download(bytes);

  DeviceWindow window;
  window.rows = std::make_unique<Download<std::vector<SlotRow>>>(
      std::move(rows),
      [slots = std::move(slots), rows_offset, list, first = job.first](const Transfer& transfer) {
        return written_rows(transfer.host<Row>(rows_offset), slots, list, first);
      });
  if (operands) {
    window.reduced =
        part->nccl.all_reduce(std::move(*operands), Operands(part->names.size()), stream);
  }
  return window;
}

}  // namespace rankmeter::detail::cuda
