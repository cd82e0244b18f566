// The parts of DLPack's ABI that nanobind does not declare. Debian's header predates them.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>

#include "bindings.hpp"
#include "rankmeter/view.hpp"

namespace rankmeter::python {

using DLTensor = nb::dlpack::dltensor;

/// The table behind `__dlpack_c_exchange_api__`. Its functions return 0, or set a Python error.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const ExchangeApi* previous_version;
  void* allocate;
  void* export_owned;
  void* import_owned;
  int (*describe)(void* object, DLTensor* tensor);  // May be null.
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

/// The type's table of major version 1, if it has one that can describe a tensor.
const ExchangeApi* exchange_api(nb::handle type);

/// Nothing if the producer refuses.
std::optional<DLTensor> describe(nb::handle object, const ExchangeApi& api);

const std::byte* first_element(const DLTensor& tensor);

/// The tensor's elements, on their producer's current stream, unless we cannot read them in place.
std::optional<View> view_of(const DLTensor& tensor, const ExchangeApi& api);
/// The same for a "dltensor" capsule, which the view does not keep alive.
std::optional<View> view_of(nb::handle capsule, Stream stream);

/// The value of a tensor that is one host element of a common type, and has memory.
std::optional<double> number_of(const DLTensor& tensor);

}  // namespace rankmeter::python
