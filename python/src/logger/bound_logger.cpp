#include "bound_logger.hpp"

#include "../communicator.hpp"
#include "../options.hpp"
#include "../recomputation.hpp"

namespace rankmeter::python {
namespace {

using detail::Access;

/// Calls rankmeter/_frames.py.
auto frames_reader() {
  const nb::object read = nb::module_::import_("rankmeter._frames").attr("frames_of");
  return [read = share(read)](pthread_t thread) {
    const WithGil gil;
    const nb::object found = invoke(read.get(), nb::make_tuple(thread));
    return detail::Frames{nb::cast<std::string>(found[0]), nb::cast<std::string>(found[1]),
                          nb::cast<bool>(found[2])};
  };
}

}  // namespace

BoundLogger::BoundLogger(const nb::dict& keywords, nb::handle link,
                         std::optional<int> selected_device, nb::handle allocator_memory, Open open,
                         detail::Backends backends)
    : members_(nb::getattr(link, "members", nb::none())) {
  Options options = to_options(keywords);
  std::shared_ptr<Communicator> communicator = to_communicator(link);
  backends.devices.selected = selected_device;
  backends.devices.allocator_memory = Callback<GpuMemory>(allocator_memory);
  backends.frames_of = frames_reader();
  interruptibly([&] {
    logger_.emplace(open(std::move(options), std::move(communicator), std::move(backends)));
  });
  native_halves.forget();
}

BoundLogger::~BoundLogger() {
  native_halves.forget();
  const WithoutGil released;
  logger_.reset();
}

nb::object BoundLogger::meter(nb::handle name, nb::handle kind, std::optional<bool> reduce,
                              std::optional<bool> each_step, std::optional<double> spike) {
  const std::string_view text = to_name(name);
  std::optional<MeterOptions> options;
  if (!kind.is_none() || reduce || each_step || spike) {
    options = MeterOptions{
        .reduce = reduce.value_or(true), .each_step = each_step.value_or(false), .spike = spike};
    if (!kind.is_none()) options->kind = static_cast<Kind>(to_choice(kind, "kind", kind_words));
  }
  Meter meter =
      without_gil([&] { return options ? logger().meter(text, *options) : logger().meter(text); });
  if (known(name) == nullptr) meters_[name] = nb::cast(BoundMeter{std::move(meter), members_});
  return meters_[name];
}

void BoundLogger::write(nb::handle name, nb::handle value, nb::handle weight) {
  const BoundMeter* meter = known(name);
  if (meter != nullptr && !is_mapping(value)) return meter->write(value, weight);
  nb::dict values;
  values[name] = value;
  write_all(values, weight);
}

void BoundLogger::write_all(const nb::dict& values, nb::handle weight) {
  if (is_recomputing()) return;
  std::vector<Argument> arguments;
  std::vector<NamedValue> named;
  std::vector<nb::handle> new_names;
  arguments.reserve(values.size());
  named.reserve(values.size());
  bool slow = false;
  for (const auto [name, value] : values) {
    if (is_mapping(value)) return write_all(flattened(values), weight);
    const BoundMeter* meter = known(name);
    if (meter == nullptr) new_names.push_back(name);
    const std::string_view text = to_name(name);
    if (const auto number = quick_number(value.ptr())) {
      named.push_back({text, *number});
      continue;
    }
    const bool merged = meter == nullptr || meter->meter.reduce();
    const Argument& argument = arguments.emplace_back(value, Purpose{text, merged, members_});
    named.push_back({text, argument.value()});
    slow = slow || argument.may_take_long();
  }
  const Argument times =
      read_shared_weight(weight, named.empty() ? "weight" : named.front().name, values);
  {
    std::optional<WithoutGil> released;
    if (slow || times.may_take_long() || !new_names.empty()) released.emplace();
    logger().write(named, times.value());
  }
  for (const nb::handle name : new_names) meter(name, nb::none(), {});
}

void BoundLogger::write_each(nb::handle name, nb::handle values, nb::handle weight) {
  if (is_recomputing()) return;
  const BoundMeter* meter = known(name);
  const std::string_view text = to_name(name);
  const bool merged = meter == nullptr || meter->meter.reduce();
  const Argument vector(values,
                        {.name = text, .merged = merged, .members = members_, .indexed = true});
  const Argument times = read_weight(weight, text, values, /*indexed=*/true);
  const WithoutGil released;
  logger().write_each(text, vector.value(), times.value());
}

void BoundLogger::histogram(nb::handle name, nb::handle values, nb::handle step, bool reduce,
                            const std::optional<std::vector<double>>& bins) {
  at_step(name, values, step, reduce, [&](auto text, const Value& value, auto number) {
    bins ? logger().histogram(text, value, number, reduce, *bins)
         : logger().histogram(text, value, number, reduce);
  });
}

BoundTimer BoundLogger::timer(nb::handle name, nb::handle stream) {
  const std::string_view text = to_name(name);
  const std::optional<Stream> queue = to_stream(stream);
  const auto device = nb::cast<std::optional<int>>(nb::getattr(stream, "device_index", nb::none()));
  const WithoutGil released;
  if (device) Access::require_device(logger(), text, *device);
  return {queue ? logger().timer(text, *queue) : logger().timer(text), queue.has_value()};
}

const BoundMeter* BoundLogger::known(nb::handle name) const {
  if (!PyUnicode_Check(name.ptr())) wrong_type("a name", "a str", name);
  const BoundMeter* meter = find(name.ptr());
  if (meter == nullptr) PyErr_Clear();  // A subclass of str may have no hash.
  return meter;
}

}  // namespace rankmeter::python
