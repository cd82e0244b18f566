#include "model/model_watch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/text.hpp"
#include "meters/recorder.hpp"
#include "meters/tensor_writes.hpp"

namespace rankmeter::detail {
namespace {

/// FNV-1a, since ranks must agree on it and `std::hash` need not.
std::uint32_t hashed(std::uint32_t hash, std::string_view text) {
  constexpr std::uint32_t prime = 16'777'619;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * prime;
  return (hash ^ 0xFFU) * prime;
}

constexpr std::size_t index_of(Side side) { return static_cast<std::size_t>(side); }

}  // namespace

ModelWatch::ModelWatch(Parts parts, std::string name, bool scaled)
    : parts_(std::move(parts)),
      name_(std::move(name)),
      scaled_(scaled),
      parameters_(std::make_shared<const Parameters>()) {
  if (!name_.empty()) check_name(name_);
}

std::string ModelWatch::scoped(std::string_view path) const {
  return fmt::format("{}{}{}", name_, name_.empty() || path.empty() ? "" : ".", path);
}

MeterState* ModelWatch::meter(Use use, const std::string& shown, Kind kind,
                              std::string_view variant) {
  check_name(shown);
  const std::string name = private_name(use, shown, variant);
  if (MeterState* known = parts_.meters.find(name)) return known;
  MeterOptions options{.kind = kind};
  if (const MeterState* users = is_shown(use) ? parts_.meters.find(shown) : nullptr) {
    options.each_step = users->options.each_step;
    options.spike = users->options.spike;
  }
  parts_.meters.check_new(shown, 1, std::nullopt);  // So that a message has the shown name.
  return &parts_.meters.get(name, options);
}

int ModelWatch::add_module(std::string_view path, std::optional<int> parent, Role role) {
  Module module{.site = {.subject = scoped(path), .is_link = role == Role::link}};
  Kin kin;
  if (parent) kin.parent = subject_of(*parent);
  if (parts_.host->accepts()) {
    const std::string& subject = module.site.subject;
    const Use use = role == Role::checked ? Use::check : Use::activation;
    module.meters = {meter(Use::evidence, name_of(Clue::bad_input, subject), Kind::rms),
                     meter(use, titled("output", subject), Kind::rms),
                     meter(use, titled("output_grad", subject), Kind::rms),
                     meter(Use::check, titled("input_grad", subject), Kind::rms)};
    module.masked_input = meter(Use::evidence, name_of(Clue::masked_input, subject), Kind::rms);
    module.masked_output = meter(Use::evidence, name_of(Clue::masked_output, subject), Kind::rms);
    parts_.sites.set_kin(subject, std::move(kin));
  }
  const Lock lock(mutex_);
  if (places_ == 0 && role != Role::link) stage_ = hashed(stage_, module.site.subject);
  modules_.push_back(std::move(module));
  return static_cast<int>(modules_.size()) - 1;
}

ModelWatch::Meters ModelWatch::reach(int module, Side side) {
  Meters meters;
  Site site;
  {
    const Lock lock(mutex_);
    Module& reached = modules_.at(static_cast<std::size_t>(module));
    meters = {reached.meters.at(index_of(side)),
              side == Side::input ? reached.masked_input : reached.masked_output};
    if (std::exchange(reached.placed[index_of(side)], true)) return meters;
    site = reached.site;
    site.side = side;
    site.place = ++places_;
    site.stage = stage_;
  }
  parts_.sites.set(meters.own->name, std::move(site));
  return meters;
}

void ModelWatch::probe(int module, Side side, std::span<const View> tensors, const View* scale,
                       bool figures) {
  if (!parts_.host->is_active()) return;
  const Meters meters = reach(module, side);
  if (tensors.empty()) return;
  const bool forward = side == Side::input || side == Side::output;
  std::vector<TensorWrite> writes;
  writes.reserve(tensors.size());
  figures = figures && use_of(meters.own->name) == Use::activation;
  for (const View& tensor : tensors) {
    writes.push_back(
        {.values = &tensor, .meter = meters.own, .figures = figures, .masks = forward});
    figures = figures && tensor.size() == 0;
  }
  if (forward) writes.front().masked = meters.masked;
  parts_.recorder.write(TensorWrites{.name = shown_name(meters.own->name),
                                     .tensors = writes,
                                     .scale = forward ? nullptr : scale,
                                     .overflows_expected = scaled_ && !forward});
}

std::string ModelWatch::subject_of(int module) const {
  const Lock lock(mutex_);
  return modules_.at(static_cast<std::size_t>(module)).site.subject;
}

void ModelWatch::feed(int module, int source) {
  {
    const Lock lock(mutex_);
    Module& fed = modules_.at(static_cast<std::size_t>(module));
    if (std::exchange(fed.source, source) == source) return;
  }
  Kin kin = parts_.sites.kin_of(subject_of(module));
  kin.source = subject_of(source);
  parts_.sites.set_kin(subject_of(module), std::move(kin));
}

void ModelWatch::set_called_directly(int module, bool directly) {
  Kin kin = parts_.sites.kin_of(subject_of(module));
  kin.called_directly = directly;
  parts_.sites.set_kin(subject_of(module), std::move(kin));
}

void ModelWatch::set_parameters(const std::vector<Parameter>& parameters) {
  if (!parts_.host->accepts()) return;
  std::uint32_t stage = 0;
  for (const Parameter& parameter : parameters) {
    if (parameter.gradient_shards < 1 || parameter.weight_shards < 1) {
      throw std::invalid_argument(printable(parameter.name) + " must have one shard at least");
    }
    stage = hashed(stage, parameter.name);
  }
  Parameters next;
  // Gradients are made from the last parameter to the first.
  int place = 0;
  for (const Parameter& parameter : parameters) {
    const std::string subject = scoped(parameter.name);
    ParameterMeters& meters = next.each.emplace_back(ParameterMeters{parameter});
    const char* mark = subject == "total" || subject == "overflows" ? " (parameter)" : "";
    meters.gradient = meter(Use::parameter, titled("grad", subject + mark), Kind::norm);
    meters.weight = meter(Use::parameter, titled("weight", subject), Kind::norm);
    if (parameter.replica_set && parts_.world_size > 1) {
      meters.checksum =
          meter(Use::checksum, subject, Kind::last, std::to_string(*parameter.replica_set));
    }
    ++place;
    parts_.sites.set(meters.gradient->name,
                     {.subject = subject, .side = Side::gradient, .place = -place, .stage = stage});
    parts_.sites.set(meters.weight->name,
                     {.subject = subject, .side = Side::weight, .place = place, .stage = stage});
  }
  // The parts of a total are added, so a model that gains a parameter must keep to its first.
  next.total = current_parameters()->total;
  if (next.total == nullptr && !parameters.empty()) {
    next.total = meter(Use::total, titled("grad/total", name_), Kind::norm, std::to_string(stage));
  }
  if (scaled_) {
    const std::string name = titled("grad/overflows", name_);
    next.overflows = parts_.meters.find(name);
    if (next.overflows == nullptr || next.overflows->options.kind != Kind::sum) {
      next.overflows = &parts_.meters.get(name, MeterOptions{.kind = Kind::sum});
    }
  }
  const Lock lock(mutex_);
  if (modules_.empty()) stage_ = stage;  // Links come too late to tell stages apart.
  parameters_ = std::make_shared<const Parameters>(std::move(next));
}

std::shared_ptr<const ModelWatch::Parameters> ModelWatch::current_parameters() const {
  const Lock lock(mutex_);
  return parameters_;
}

bool ModelWatch::is_due(std::optional<std::int64_t> step) const {
  Host& host = *parts_.host;
  return host.is_active() && (host.is_due(step) || host.is_capturing());
}

void ModelWatch::gradients(std::optional<std::int64_t> step, std::span<const View* const> gradients,
                           std::span<const View* const> weights, const View* scale) {
  if (!parts_.host->accepts()) return;
  const std::shared_ptr<const Parameters> parameters = current_parameters();
  const std::size_t count = parameters->each.size();
  if (gradients.size() != count || (!weights.empty() && weights.size() != count)) {
    throw std::invalid_argument(
        fmt::format("a watch of {} parameters was given {} gradients", count, gradients.size()));
  }
  const bool due = !weights.empty() && is_due(step);
  write_gradients(*parameters, gradients, scale, due);
  if (due) {
    parts_.host->mark_done();
    // A second optimizer's gradients add to the step's norm, but the weights must not count again.
    const double tick = parts_.recorder.next_stamp().tick;
    if (parts_.host->is_capturing() || weighed_at_.exchange(tick) != tick) {
      write_weights(*parameters, weights, gradients);
    }
  }
  const Stamp end = parts_.recorder.next_stamp();
  parts_.sites.end_update(end.tick, end.order);
}

void ModelWatch::write_gradients(const Parameters& parameters,
                                 std::span<const View* const> gradients, const View* scale,
                                 bool due) {
  std::vector<TensorWrite> writes;
  writes.reserve(gradients.size());
  bool holds_empty_shard = false;
  for (std::size_t i = gradients.size(); i-- > 0;) {
    const ParameterMeters& meters = parameters.each[i];
    const int shards = meters.parameter.gradient_shards;
    if (gradients[i] == nullptr) continue;
    if (gradients[i]->size() > 0) {
      writes.push_back({.values = gradients[i],
                        .meter = meters.gradient,
                        .figures = due,
                        .weight = static_cast<double>(shards)});
    } else if (shards > 1) {
      holds_empty_shard = true;
      if (due) attend(*meters.gradient);
    }
  }
  if (writes.empty()) {
    if (holds_empty_shard) attend(*parameters.total);
    return;
  }
  parts_.recorder.write(TensorWrites{.name = shown_name(parameters.total->name),
                                     .tensors = writes,
                                     .total = parameters.total,
                                     .scale = scale,
                                     .overflows_expected = scaled_,
                                     .overflows = parameters.overflows,
                                     .overflow_share = 1.0 / parts_.world_size});
}

void ModelWatch::write_weights(const Parameters& parameters, std::span<const View* const> weights,
                               std::span<const View* const> gradients) {
  std::vector<TensorWrite> writes;
  writes.reserve(weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const ParameterMeters& meters = parameters.each[i];
    const int shards = meters.parameter.weight_shards;
    if (weights[i] == nullptr) continue;
    if (weights[i]->size() > 0) {
      writes.push_back({.values = weights[i],
                        .meter = meters.weight,
                        .weight = static_cast<double>(shards),
                        .masks = gradients[i] == nullptr,  // A frozen one may be a mask.
                        .checksum = meters.checksum});
    } else if (shards > 1) {
      attend(*meters.weight);
    }
  }
  if (!writes.empty()) parts_.recorder.write(TensorWrites{.name = "weight", .tensors = writes});
}

void ModelWatch::attend(MeterState& meter) {
  const Moments weightless{.values = {.count = 1}};
  const Stamp now = parts_.recorder.next_stamp();
  const Lock lock(meter.lock);
  add(meter.row_to_write(), weightless, meter.keeps, now);
  if (meter.track != no_track) parts_.recorder.tracks().add(meter, weightless, now);
}

}  // namespace rankmeter::detail
