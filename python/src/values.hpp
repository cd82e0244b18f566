// From Python objects to `Value`s. Numbers and plain torch tensors are read here; everything else
// goes through rankmeter/_values first. All of it needs the GIL.
#pragma once

#include <optional>
#include <string_view>

#include "bindings.hpp"
#include "rankmeter/view.hpp"

namespace rankmeter::python {

/// What an object is read for.
struct Purpose {
  std::string_view name;  ///< For messages.
  /// Whether the ranks' values are merged, so that each gives its share of a distributed tensor.
  /// If not, this rank must hold the whole.
  bool merged = false;
  nb::handle members = nb::none();  ///< The logger's ranks in torch.distributed, if known.
  bool indexed = false;             ///< Each element goes to the meter of its index.
};

/// A `Value`, and the Python objects that own its memory. Throws `TypeError` with the remedy.
class Argument {
 public:
  Argument(nb::handle object, const Purpose& purpose);

  [[nodiscard]] const Value& value() const { return value_; }
  /// Whether other threads should run while it is read: it is large, or it is on a device, where a
  /// launch waits for as long as the stream's queue is full.
  [[nodiscard]] bool may_take_long() const;

 private:
  nb::object owner_;
  Value value_ = std::nullopt;
};

/// Reads the weight of a write. Where a DTensor or a masked array takes part, it gives the weights
/// of the elements that were read, or throws with the remedy. The values must have been read
/// before.
Argument read_weight(nb::handle weight, std::string_view name, nb::handle value,
                     bool indexed = false);
/// The same for a write of all of a dict's values.
Argument read_shared_weight(nb::handle weight, std::string_view name, const nb::dict& values);

/// Whether it is a `collections.abc.Mapping`.
inline bool is_mapping(nb::handle object) {
  return PyType_HasFeature(Py_TYPE(object.ptr()), Py_TPFLAGS_MAPPING) != 0;
}
/// `{"a": {"b": 1}}` gives `{"a/b": 1}`.
nb::dict flattened(const nb::dict& values);

/// The value of a number or a plain one-element CPU tensor, in the fewest steps. Never throws.
bool read_quick_number(PyObject* object, double& number) noexcept;
/// The same. GCC would return the optional through memory, which stalls for a tenth of a write.
inline std::optional<double> quick_number(PyObject* object) noexcept {
  double number = 0;
  return read_quick_number(object, number) ? std::optional(number) : std::nullopt;
}

/// Lets objects of exactly these two types be read without rankmeter/_values. `negated` is a
/// tensor with the negative bit set, and `plain` one without.
void trust_torch(nb::handle tensor_type, nb::handle parameter_type, nb::handle plain,
                 nb::handle negated);

}  // namespace rankmeter::python
