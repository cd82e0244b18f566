#include "c/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "c/errors.hpp"
#include "c/results.hpp"

namespace rankmeter::detail::c {
namespace {

template <typename Struct>
void initialise(Struct* options, std::size_t size, Struct defaults) {
  if (options == nullptr) return;
  defaults.size = size;
  std::memcpy(options, &defaults, std::min(size, sizeof defaults));
}

/// A release that adds a member must accept the earlier sizes too, and give the rest their
/// defaults.
template <typename Struct>
void check_size(const Struct& given, const char* type) {
  if (given.size == sizeof given) return;
  throw std::invalid_argument(fmt::format(
      "the size of the options is {0}, and this library's is {1}. Begin with "
      "{2}_init(&options, sizeof options), and run with a librankmeter that is no older "
      "than the header",
      given.size, sizeof given, type));
}

template <typename Target, typename Number>
std::optional<Target> unless_unset(Number number) {
  return number == RANKMETER_UNSET ? std::nullopt : std::optional(Target(number));
}

}  // namespace

Options to_options(const rankmeter_options_t& given) {
  check_size(given, "rankmeter_options");
  Options options{.dir = given.dir != nullptr ? given.dir : "",
                  .every = unless_unset<std::int64_t>(given.every),
                  .total_steps = unless_unset<std::int64_t>(given.total_steps),
                  .resume_step = unless_unset<std::int64_t>(given.resume_step),
                  .timeout = Seconds(given.timeout),
                  .on_nonfinite = to_enum<OnNonfinite::raise>(given.on_nonfinite, "on_nonfinite"),
                  .transport = to_enum<Transport::host>(given.transport, "transport"),
                  .device = unless_unset<int>(given.device),
                  .tensorboard = given.tensorboard,
                  .jsonl = given.jsonl,
                  .console = given.console,
                  .spread = given.spread,
                  .histograms_every = unless_unset<std::int64_t>(given.histograms_every),
                  .stall_after = unless_unset<Seconds>(given.stall_after),
                  .slow_ratio = given.slow_ratio};
  if (given.on_alert != nullptr) {
    options.on_alert = [given](const Alert& alert) {
      given.on_alert(AlertForC(alert).get(), given.context);
    };
  }
  if (given.on_incident != nullptr) {
    options.on_incident = [given](const Incident& incident) {
      const rankmeter_incident_t shown = view_of(incident);
      given.on_incident(&shown, given.context);
    };
  }
  return options;
}

MeterOptions to_options(const rankmeter_meter_options_t& given) {
  check_size(given, "rankmeter_meter_options");
  return {.kind = to_enum<Kind::rate>(given.kind, "kind"),
          .reduce = given.reduce,
          .each_step = given.each_step,
          .spike = unless_unset<double>(given.spike)};
}

}  // namespace rankmeter::detail::c

using namespace rankmeter;

void rankmeter_options_init(rankmeter_options_t* options, size_t size) {
  const Options usual;
  detail::c::initialise(options, size,
                        {.size = 0,
                         .dir = nullptr,
                         .every = RANKMETER_UNSET,
                         .total_steps = RANKMETER_UNSET,
                         .resume_step = RANKMETER_UNSET,
                         .histograms_every = RANKMETER_UNSET,
                         .timeout = usual.timeout.count(),
                         .stall_after = RANKMETER_UNSET,
                         .slow_ratio = usual.slow_ratio,
                         .on_nonfinite = static_cast<int32_t>(usual.on_nonfinite),
                         .transport = static_cast<int32_t>(usual.transport),
                         .device = RANKMETER_UNSET,
                         .tensorboard = usual.tensorboard,
                         .jsonl = usual.jsonl,
                         .console = usual.console,
                         .spread = usual.spread,
                         .on_alert = nullptr,
                         .on_incident = nullptr,
                         .context = nullptr});
}

void rankmeter_meter_options_init(rankmeter_meter_options_t* options, size_t size) {
  const MeterOptions usual;
  detail::c::initialise(options, size,
                        {.size = 0,
                         .kind = static_cast<int32_t>(usual.kind),
                         .reduce = usual.reduce,
                         .each_step = usual.each_step,
                         .spike = RANKMETER_UNSET});
}
