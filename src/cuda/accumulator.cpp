#include "cuda/accumulator.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <stdexcept>

#include "cuda/tensor_layout.hpp"
#include "kernels/cpu/kernels.hpp"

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

/// The write as an item of a batch, if it is one value.
std::optional<ScalarBatch::Item> as_item(const DeviceWrite& write,
                                         const WriteArguments& arguments) {
  ScalarBatch::Item item{};
  item.slot = write.slot;
  item.kind = write.kind;
  item.earlier = static_cast<unsigned>(orders_before(arguments, write)) & ScalarBatch::max_earlier;
  if (write.values != nullptr) {
    item.on_device = 1;
    if (write.values->size() != 1) return std::nullopt;
    item.address = static_cast<const char*>(write.values->data);
    item.dtype = write.values->dtype;
  } else {
    const Summary& summary = write.summary;
    if (summary.count != 1 || has_nonfinite(summary)) return std::nullopt;
    item.value = summary.sum;
  }
  return item;
}

}  // namespace

Accumulator::Accumulator(int multiprocessors, cudaStream_t own_stream)
    : max_blocks_(multiprocessors * blocks_per_multiprocessor),
      own_stream_(own_stream),
      buffer_(allocate_device<Buffer>(1)),
      edges_(allocate_device<Edges>(1)),
      lanes_(max_blocks_) {
  const std::unique_ptr<Edges> edges = make_edges();
  expect(cudaMemcpyAsync(edges_.get(), edges.get(), sizeof(Edges), cudaMemcpyHostToDevice,
                         own_stream_),
         "copy the histogram's edges");
  expect(cudaMemsetAsync(buffer_.get(), 0, sizeof(Buffer), own_stream_), "clear the buffer");
  reserve(1);
}

void Accumulator::reserve(Slot slots) {
  while (capacity_ < slots) {
    const auto chunk = static_cast<int>(chunks_.size());
    if (chunk == max_chunks) throw std::runtime_error("there are too many meters for the device");
    const std::size_t rows = std::size_t{first_chunk_rows} << chunk;
    DeviceMemory<Row> memory = allocate_device<Row>(rows);
    expect(launch_add_chunk(buffer_.get(), chunk, memory.get(), own_stream_), "add meters");
    // A graph's replay may be the first to use them, and no event can order that.
    expect(cudaStreamSynchronize(own_stream_), "add meters");
    chunks_.push_back(std::move(memory));
    capacity_ += static_cast<std::int64_t>(rows);
  }
}

void Accumulator::write(std::span<const DeviceWrite> writes) {
  const DeviceWrite* checked = nullptr;
  for (const DeviceWrite& write : writes) {
    assert(write.slot >= 0 && write.slot < capacity_);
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
  if (is_capturing(stream)) {
    captured_ = true;
    append(writes, nullptr);
  } else {
    lanes_.write(stream, [&](Partial* scratch) { append(writes, scratch); });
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
  // A tensor's launch overtakes the batch, so the first launch takes the orders of all.
  arguments.new_orders = orders_before(arguments, first) + 1;
  if (writes.size() == 1) {  // Its launch carries 300 bytes of parameters, and a batch's 4 KB.
    append_single(first, arguments, scratch);
    return;
  }

  ScalarBatch batch{};
  const auto launch_batch = [&] {
    expect(launch_append(buffer_.get(), batch, arguments, stream_of(first)), "write values");
    batch.count = 0;
    arguments.new_orders = 0;
  };
  const auto batched = [&](Slot slot) {
    return std::ranges::count(batch.items, batch.items + batch.count, slot,
                              &ScalarBatch::Item::slot) > 0;
  };
  for (const DeviceWrite& write : writes) {
    if (const auto item = as_item(write, arguments)) {
      batch.items[batch.count++] = *item;
      if (batch.count == ScalarBatch::capacity) launch_batch();
    } else {
      if (batched(write.slot)) launch_batch();  // One meter's writes keep their order.
      append_single(write, arguments, scratch);
      arguments.new_orders = 0;
    }
  }
  if (batch.count > 0) launch_batch();
}

void Accumulator::append_single(const DeviceWrite& write, const WriteArguments& arguments,
                                Partial* scratch) {
  SingleWrite single{};
  single.slot = write.slot;
  single.earlier = orders_before(arguments, write);
  single.kind = write.kind;
  if (write.values == nullptr) {
    single.summary = write.summary;
  } else if (const TensorLayout layout = unordered_layout(*write.values);
             layout.size <= SingleWrite::max_elements) {
    single.elements = layout;
  } else {
    const int blocks = blocks_for(layout, max_blocks_);
    if (scratch == nullptr) scratch = scratch_for_graph(blocks);
    expect(launch_summarize(layout, scratch, blocks, stream_of(write)), "reduce a tensor");
    single.partials = scratch;
    single.partial_count = blocks;
  }
  expect(launch_append(buffer_.get(), single, arguments, stream_of(write)), "write a value");
}

/// A graph may be replayed at any time, beside any other work, so it shares its scratch with none.
Partial* Accumulator::scratch_for_graph(int blocks) {
  if (graph_scratch_left_ < blocks) {
    constexpr int writes_per_allocation = 32;
    const int partials = writes_per_allocation * max_blocks_;
    const Scope scope(current_context());
    graph_scratch_.push_back(allocate_device<Partial>(partials));
    graph_scratch_left_ = partials;
  }
  graph_scratch_left_ -= blocks;
  return graph_scratch_.back().get() + graph_scratch_left_;
}

void Accumulator::order(cudaStream_t first, cudaStream_t second) {
  if (first == second) return;
  handover_.record(first);
  handover_.precede(second);
}

void Accumulator::reset(Slot slot, cudaStream_t stream) {
  lanes_.fence(stream, [&] { expect(launch_reset(buffer_.get(), slot, stream), "reset a meter"); });
}

void Accumulator::step(Stamp next, cudaStream_t stream) {
  lanes_.write(stream, [&](Partial* /*scratch*/) {
    expect(launch_step(buffer_.get(), next, stream), "end a step");
  });
}

void Accumulator::flush(const FlushJob& job, cudaStream_t stream) {
  assert(job.first <= job.end && job.end <= capacity_);
  lanes_.fence(stream, [&] { expect(launch_flush(buffer_.get(), job, stream), "end a window"); });
}

void Accumulator::histogram(const View& values, Bins* bins) {
  const TensorLayout layout = unordered_layout(values);
  lanes_.write(values.stream, [&](Partial* scratch) {
    expect(launch_histogram(layout, edges_.get(), scratch, blocks_for(layout, max_blocks_), bins,
                            values.stream),
           "make a histogram");
  });
}

void Accumulator::gather(const View& values, std::byte* packed) const {
  const TensorLayout layout = ordered_layout(values);
  expect(launch_gather(layout, packed, blocks_for(layout, max_blocks_), values.stream),
         "copy a tensor");
}

}  // namespace rankmeter::detail::cuda
