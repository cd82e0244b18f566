#include "cuda/accumulator.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <stdexcept>

#include "cuda/many/batches.hpp"
#include "cuda/tensor_layout.hpp"
#include "kernels/cpu/kernels.hpp"
#include "meters/kinds.hpp"

namespace rankmeter::detail::cuda {
namespace {

std::unique_ptr<Edges> make_edges() {
  auto edges = std::make_unique<Edges>();
  for (int i = 0; i < edge_count; ++i) {
    const double edge = histogram_edges()[i];
    const auto nearest = static_cast<float>(edge);
    edges->exact[i] = edge;
    edges->rounded_up[i] = nearest < edge ? std::nextafter(nearest, HUGE_VALF) : nearest;
  }
  return edges;
}

/// Whether a write can share a launch with an earlier one, `a`.
bool alike(const DeviceWrite& a, const DeviceWrite& b) {
  const double orders = b.stamp.order - a.stamp.order;
  return stream_of(a) == stream_of(b) && a.device_weight == b.device_weight &&
         a.weight == b.weight && a.stamp.tick == b.stamp.tick && orders >= 0 &&
         orders <= ScalarBatch::max_earlier;
}

int orders_before(const WriteArguments& arguments, const DeviceWrite& write) {
  return static_cast<int>(arguments.stamp.order - write.stamp.order);
}

/// How many slots a write goes to.
int width_of(const DeviceWrite& write) {
  return write.each ? static_cast<int>(write.values->size()) : 1;
}

bool weighs_elements(const DeviceWrite& write) {
  return write.device_weight != nullptr && write.device_weight->size() > 1;
}

Target target_of(const DeviceWrite& write, const WriteArguments& arguments) {
  return {write.slot, write.track, orders_before(arguments, write), write.kind};
}

/// The write as an item of a batch, if it is one value.
std::optional<ScalarBatch::Item> as_item(const DeviceWrite& write,
                                         const WriteArguments& arguments) {
  constexpr unsigned max_code = 15;
  static_assert(kind_count - 1 <= max_code && dtype_count - 1 <= max_code);
  if (std::max(write.slot, write.track + 1) > ScalarBatch::max_slot) return std::nullopt;
  ScalarBatch::Item item{};
  item.slot = static_cast<unsigned>(write.slot) & ScalarBatch::max_slot;
  item.next_track = static_cast<unsigned>(write.track + 1) & ScalarBatch::max_slot;
  item.kind = static_cast<unsigned>(write.kind) & max_code;
  item.earlier = static_cast<unsigned>(orders_before(arguments, write)) & ScalarBatch::max_earlier;
  if (write.values != nullptr) {
    item.on_device = 1;
    if (write.values->size() != 1) return std::nullopt;
    item.address = static_cast<const char*>(write.values->data);
    item.dtype = static_cast<unsigned>(write.values->dtype) & max_code;
  } else {
    const Summary& values = write.moments.values;
    if (values.count != 1 || write.moments.weight != 1 || has_nonfinite(values)) {
      return std::nullopt;
    }
    item.value = values.sum;
  }
  return item;
}

/// Whether the batch holds a write to one of the same slots.
bool overlaps(const ScalarBatch& batch, const DeviceWrite& write) {
  const Slot end = write.slot + width_of(write);
  return std::any_of(batch.items, batch.items + batch.count, [&](const ScalarBatch::Item& item) {
    const auto slot = static_cast<Slot>(item.slot);
    return slot >= write.slot && slot < end;
  });
}

EachWrite as_each(const DeviceWrite& write, const WriteArguments& arguments) {
  const TensorLayout values = ordered_layout(*write.values);
  assert(values.dims <= 1);
  return {
      .target = target_of(write, arguments),
      .data = values.data,
      .stride = values.strides[0],
      .weight_stride = weighs_elements(write) ? ordered_layout(*write.device_weight).strides[0] : 0,
      .count = width_of(write),
      .dtype = values.dtype};
}

WeightedLayout elements_of(const DeviceWrite& write) {
  return weighs_elements(write) ? weighted_layout(*write.values, *write.device_weight)
                                : WeightedLayout{.values = unordered_layout(*write.values)};
}

}  // namespace

Accumulator::Accumulator(int multiprocessors, cudaStream_t own_stream)
    : max_blocks_(multiprocessors * blocks_per_multiprocessor),
      own_stream_(own_stream),
      buffer_(allocate_device<Buffer>(1)),
      edges_(allocate_device<Edges>(1)),
      lanes_(max_blocks_, own_stream) {
  const std::unique_ptr<Edges> edges = make_edges();
  expect(cudaMemcpyAsync(edges_.get(), edges.get(), sizeof(Edges), cudaMemcpyHostToDevice,
                         own_stream_),
         "copy the histogram's edges");
  expect(cudaMemsetAsync(buffer_.get(), 0, sizeof(Buffer), own_stream_), "clear the buffer");
  reserve(1);
}

void Accumulator::reserve(Slot slots) { rows_.reserve(slots, buffer_.get(), own_stream_); }

void Accumulator::reserve_tracks(Track tracks) {
  track_rows_.reserve(std::int64_t{tracks} * track_ticks, buffer_.get(), own_stream_);
}

void Accumulator::write(std::span<const DeviceWrite> writes) {
  const DeviceWrite* checked = nullptr;
  for (const DeviceWrite& write : writes) {
    assert(write.slot >= 0 && write.slot + width_of(write) <= capacity());
    if (write.track != no_track) {
      assert(write.track >= 0 && write.track + width_of(write) <= track_capacity());
      untaken_.note_tracks(write.track + width_of(write));
    }
    if (checked != nullptr && alike(*checked, write)) continue;
    checked = &write;
    const View* weight = write.device_weight;
    if (weight != nullptr && weight->stream != stream_of(write) &&
        is_capturing(weight->stream) != is_capturing(stream_of(write))) {
      throw std::logic_error(
          "a CUDA graph is capturing the stream of a value or that of its weight, but not both; "
          "give them the same stream");
    }
  }
  while (!writes.empty()) {
    const auto end = std::ranges::find_if_not(
        writes, [&](const DeviceWrite& write) { return alike(writes.front(), write); });
    write_alike({writes.begin(), end});
    writes = {end, writes.end()};
  }
}

void Accumulator::write_alike(std::span<const DeviceWrite> writes) {
  cudaStream_t stream = stream_of(writes.front());
  const View* weight = writes.front().device_weight;
  cudaStream_t weight_stream = weight != nullptr ? weight->stream : stream;

  order(weight_stream, stream);
  const bool capturing = is_capturing(stream);
  for (const DeviceWrite& write : writes) written_.note(write.slot, width_of(write), capturing);
  if (capturing) {
    captured_ = true;
    append(writes, nullptr);
  } else {
    lanes_.write(stream, [&](Scratch scratch) { append(writes, scratch.partials); });
  }
  order(stream, weight_stream);  // Its owner may overwrite the weight as soon as we return.
}

/// `scratch` is null in a capture.
void Accumulator::append(std::span<const DeviceWrite> writes, Partial* scratch) {
  const DeviceWrite& first = writes.front();
  WriteArguments arguments{.weight = first.weight,
                           .stamp = first.stamp,
                           .ring = ring_.on_device(),
                           .replayed = scratch == nullptr};
  if (first.device_weight != nullptr) {
    arguments.device_weight = static_cast<const char*>(first.device_weight->data);
    arguments.weight_dtype = first.device_weight->dtype;
  }
  for (const DeviceWrite& write : writes) {
    arguments.stamp.order = std::max(arguments.stamp.order, write.stamp.order);
  }
  untaken_.note(first.stamp.tick, arguments.replayed);
  // A tensor's launch overtakes the batch, so the first launch takes the orders of all.
  arguments.new_orders = orders_before(arguments, first) + 1;
  if (writes.size() == 1) {  // Its launch carries 400 bytes of parameters, and a batch's 4 KB.
    append_single(first, arguments, scratch);
    return;
  }

  ScalarBatch batch{};
  const auto launch_batch = [&] {
    expect(launch_append(buffer_.get(), batch, arguments, stream_of(first)), "write values");
    batch.count = 0;
    arguments.new_orders = 0;
  };
  for (const DeviceWrite& write : writes) {
    if (const auto item = as_item(write, arguments)) {
      batch.items[batch.count++] = *item;
      if (batch.count == ScalarBatch::capacity) launch_batch();
    } else {
      if (overlaps(batch, write)) launch_batch();  // One meter's writes keep their order.
      append_single(write, arguments, scratch);
      arguments.new_orders = 0;
    }
  }
  if (batch.count > 0) launch_batch();
}

void Accumulator::append_single(const DeviceWrite& write, WriteArguments arguments,
                                Partial* scratch) {
  if (write.each) {
    expect(launch_append(buffer_.get(), as_each(write, arguments), arguments, stream_of(write)),
           "write a vector");
    return;
  }
  if (weighs_elements(write)) {  // The weights go with the elements.
    arguments.device_weight = nullptr;
    arguments.weight = 1;
  }
  SingleWrite single{};
  single.target = target_of(write, arguments);
  if (write.values == nullptr) {
    single.moments = write.moments;
  } else if (const WeightedLayout layout = elements_of(write);
             layout.values.size <= SingleWrite::max_elements) {
    single.elements = layout;
  } else {
    const Squares squares = traits_of(write.kind).keeps.squares;
    const int blocks = blocks_for(layout, squares, max_blocks_);
    if (scratch == nullptr) scratch = scratch_for_graph(blocks);
    expect(launch_summarize(layout, squares, scratch, blocks, stream_of(write)), "reduce a tensor");
    single.partials = scratch;
    single.partial_count = blocks;
  }
  expect(launch_append(buffer_.get(), single, arguments, stream_of(write)), "write a value");
}

void Accumulator::write(const DeviceTensors& tensors) {
  const bool capturing = is_capturing(tensors.stream);
  const auto note = [&](const DeviceTarget& target) {
    assert(target.slot < capacity() && target.track < track_capacity());
    if (target.slot != no_slot) written_.note(target.slot, 1, capturing);
    untaken_.note_tracks(target.track + 1);
  };
  for (const DeviceTensor& tensor : tensors.tensors) {
    for (const DeviceTarget& target : {tensor.meter, tensor.masked, tensor.checksum}) note(target);
  }
  note(tensors.total);
  note(tensors.overflows);
  if (capturing) {
    captured_ = true;
    append(tensors, std::nullopt);
  } else {
    lanes_.write(tensors.stream, [&](Scratch scratch) { append(tensors, scratch); });
  }
}

/// There is no `scratch` in a capture.
void Accumulator::append(const DeviceTensors& tensors, std::optional<Scratch> scratch) {
  const bool replayed = !scratch;
  untaken_.note(tensors.stamp.tick, replayed);
  if (replayed) {
    constexpr int partials = (sizeof(Progress) + sizeof(Partial) - 1) / sizeof(Partial);
    scratch = Scratch{.progress = reinterpret_cast<Progress*>(scratch_for_graph(partials))};
  }
  for (Batches batches(tensors); batches.next();) {
    const TensorBatch& batch = batches.batch();
    const int blocks = blocks_for(batch, max_blocks_);
    if (replayed) scratch->partials = scratch_for_graph(blocks + batch.count);
    const WriteArguments arguments{.stamp = batches.last_stamp(),
                                   .ring = ring_.on_device(),
                                   .new_orders = batches.orders(),
                                   .replayed = replayed};
    expect(launch_many(buffer_.get(), batch, batches.job(), arguments, *scratch, blocks,
                       tensors.stream),
           "write tensors");
  }
}

/// A graph may be replayed at any time, beside any other work, so it shares its scratch with none.
/// It is all zeros at first.
Partial* Accumulator::scratch_for_graph(int partials) {
  if (graph_scratch_left_ < partials) {
    constexpr int writes_per_allocation = 32;
    const int room = std::max(writes_per_allocation * max_blocks_, partials);
    const Scope scope(current_context());
    DeviceMemory<Partial> memory = allocate_device<Partial>(room);
    expect(cudaMemsetAsync(memory.get(), 0, room * sizeof(Partial), own_stream_),
           "clear the scratch");
    expect(cudaStreamSynchronize(own_stream_), "clear the scratch");  // No event orders a replay.
    graph_scratch_.push_back(std::move(memory));
    graph_scratch_left_ = room;
  }
  graph_scratch_left_ -= partials;
  return graph_scratch_.back().get() + graph_scratch_left_;
}

void Accumulator::order(cudaStream_t first, cudaStream_t second) {
  if (first == second) return;
  handover_.record(first);
  handover_.precede(second);
}

void Accumulator::reset(Slot slot, Track track, int count, cudaStream_t stream) {
  assert(slot + count <= capacity() && (track == no_track || track + count <= track_capacity()));
  lanes_.fence(stream, [&] {
    expect(launch_reset(buffer_.get(), slot, track, count, stream), "reset a meter");
  });
}

void Accumulator::step(Stamp next, cudaStream_t stream) {
  untaken_.note(next.tick, false);
  lanes_.write(stream, [&](Scratch /*scratch*/) {
    expect(launch_step(buffer_.get(), next, stream), "end a step");
  });
}

void Accumulator::flush(const FlushJob& job, cudaStream_t stream) {
  assert(job.count >= 0 && job.first + job.count <= capacity());
  lanes_.fence(stream, [&] { expect(launch_flush(buffer_.get(), job, stream), "end a window"); });
}

void Accumulator::take_ticks(const TickRange& range, TrackRow* taken, cudaStream_t stream) {
  lanes_.fence(stream, [&] {
    expect(launch_take_ticks(buffer_.get(), range, taken, stream), "take the steps' values");
  });
  untaken_.mark_taken(range);
}

void Accumulator::histogram(const View& values, const OwnBins& bins) {
  const TensorLayout layout = unordered_layout(values);
  lanes_.write(values.stream, [&](Scratch scratch) {
    expect(launch_histogram(layout, scratch.partials, blocks_for(layout, max_blocks_), bins,
                            values.stream),
           "make a histogram");
  });
}

void Accumulator::histogram(const View& values, DeviceBins* bins) {
  const TensorLayout layout = unordered_layout(values);
  lanes_.write(values.stream, [&](Scratch scratch) {
    expect(launch_histogram(layout, edges_.get(), scratch.partials, blocks_for(layout, max_blocks_),
                            bins, values.stream),
           "make a histogram");
  });
}

void Accumulator::gather(const View& values, std::byte* packed) const {
  const TensorLayout layout = ordered_layout(values);
  expect(launch_gather(layout, packed, blocks_for(layout, max_blocks_), values.stream),
         "copy a tensor");
}

}  // namespace rankmeter::detail::cuda
