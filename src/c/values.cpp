#include "c/values.hpp"

#include <stdexcept>

#include "c/errors.hpp"

namespace {

/// A value that is all zeros is of no sort.
enum Sort : std::int32_t { is_number = 1, is_on_host, is_on_device };

}  // namespace

rankmeter_value_t rankmeter_number(double number) {
  return {is_number, RANKMETER_FLOAT64, nullptr, 0, nullptr, number};
}

rankmeter_value_t rankmeter_host_view(const void* data, int32_t dtype, size_t count) {
  return {is_on_host, dtype, data, count, nullptr, 0};
}

rankmeter_value_t rankmeter_device_view(const void* data, int32_t dtype, size_t count,
                                        rankmeter_stream_t stream) {
  return {is_on_device, dtype, data, count, stream, 0};
}

std::optional<rankmeter::Stream> rankmeter::detail::c::to_optional_stream(
    rankmeter_stream_t given) {
  return given == RANKMETER_LAST_STREAM ? std::nullopt : std::optional(given);
}

rankmeter::Stream rankmeter::detail::c::to_stream(rankmeter_stream_t given) {
  if (to_optional_stream(given)) return given;
  throw std::invalid_argument(
      "RANKMETER_LAST_STREAM is only for a step or a flush; name the stream");
}

rankmeter::Value rankmeter::detail::c::to_value(const rankmeter_value_t& given) {
  const auto dtype = [&] { return to_enum<DType::float8_e5m2>(given.dtype, "dtype"); };
  switch (given.sort) {
    case is_number:
      return given.number;
    case is_on_host:
      return host_view(given.data, dtype(), given.count);
    case is_on_device:
      return device_view(given.data, dtype(), given.count, to_stream(given.stream));
    default:
      throw std::invalid_argument(
          "make each value and weight with rankmeter_number, rankmeter_host_view or "
          "rankmeter_device_view");
  }
}
