#include "values.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <nanobind/stl/string_view.h>

#include <cstring>

#include "arguments.hpp"
#include "dlpack.hpp"
#include "shortcut/scalar_reader.hpp"

namespace rankmeter::python {
namespace {

/// Two functions of libtorch that take an `at::Tensor`. Each reads one field, while the method of
/// the same name costs as much as all the rest of a write.
struct Native {
  bool (*is_neg)(const void* tensor) = nullptr;
  int (*storage_offset)(const void* tensor, std::int64_t* elements) = nullptr;
};

/// What we know of torch, from its first tensor on. The references are never dropped.
struct Torch {
  PyObject* tensor_type = nullptr;
  PyObject* parameter_type = nullptr;
  const ExchangeApi* api = nullptr;  // From torch 2.10 on.
  std::optional<Native> native;
  ScalarReader scalars;
  const void* dense_class = nullptr;  // The `class_of` an ordinary tensor.
  PyObject* is_cpu = nullptr;
  PyObject* ndim = nullptr;
  PyObject* item = nullptr;
} torch;

bool is_plain_tensor(PyObject* object) {
  const auto* type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  return type == torch.tensor_type || type == torch.parameter_type;
}

/// True of every DTensor, once torch is known.
bool is_tensor_subclass(nb::handle object) {
  return torch.tensor_type != nullptr && !is_plain_tensor(object.ptr()) &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(torch.tensor_type)) != 0;
}

/// The `at::Tensor` that follows the object's header.
const void* payload(nb::handle tensor) { return tensor.ptr() + 1; }

/// The virtual table of its `TensorImpl`. A nested or a functional tensor has the Python type of
/// any other, but a class of its own, and its value need not lie at its address.
const void* class_of(nb::handle tensor) {
  return **static_cast<const void* const* const*>(payload(tensor));
}

/// Nothing unless this torch has them, and lays its objects out as we expect.
std::optional<Native> find_native(nb::handle plain, nb::handle negated) {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return {};
  const Native native{reinterpret_cast<decltype(Native::is_neg)>(
                          dlsym(library, "_ZN2at6native6is_negERKNS_6TensorE")),
                      reinterpret_cast<decltype(Native::storage_offset)>(
                          dlsym(library, "aoti_torch_get_storage_offset"))};
  std::uintptr_t first_word = 0;
  std::memcpy(&first_word, payload(plain), sizeof first_word);
  const bool works = native.is_neg != nullptr && native.storage_offset != nullptr &&
                     nb::int_(first_word).equal(nb::getattr(plain, "_cdata", nb::none())) &&
                     !native.is_neg(payload(plain)) && native.is_neg(payload(negated));
  return works ? std::optional(native) : std::nullopt;
}

/// A new reference, or none and no error.
nb::object quietly(PyObject* result) {
  if (result == nullptr) PyErr_Clear();
  return nb::steal(result);
}

/// Nothing for a tensor whose memory does not hold its values, for which DLPack has no word. A
/// lazily negated one would have the wrong sign. A view of a storage that was resized to nothing,
/// as FSDP leaves them, has its offset for an address, which may look like any other.
std::optional<DLTensor> describe_plain(PyObject* object) {
  if (torch.api == nullptr || !torch.native || torch.native->is_neg(payload(object))) return {};
  const std::optional<DLTensor> tensor = describe(object, *torch.api);
  std::int64_t offset = 0;
  if (!tensor || tensor->data == nullptr) return {};
  if (torch.native->storage_offset(payload(object), &offset) != 0) return {};
  const bool freed =
      reinterpret_cast<std::intptr_t>(first_element(*tensor)) == offset * (tensor->dtype.bits / 8);
  return freed ? std::nullopt : tensor;
}

std::optional<double> plain_number(PyObject* object) {
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (!PyLong_Check(object)) return {};
  const double number = PyLong_AsDouble(object);
  if (number != -1 || PyErr_Occurred() == nullptr) return number;
  PyErr_Clear();
  return {};
}

/// Before torch 2.10 a capsule costs several times as much as `item`.
std::optional<double> number_by_item(PyObject* tensor) {
  if (!quietly(PyObject_GetAttr(tensor, torch.is_cpu)).is(Py_True)) return {};
  const nb::object dims = quietly(PyObject_GetAttr(tensor, torch.ndim));
  if (!dims.is_valid() || plain_number(dims.ptr()) != 0) return {};
  const nb::object item = quietly(PyObject_CallMethodNoArgs(tensor, torch.item));
  return item.is_valid() ? plain_number(item.ptr()) : std::nullopt;
}

/// One of the forms that rankmeter/_values/resolve.py gives.
std::optional<Value> read_resolved(nb::handle object) {
  if (object.is_none()) return Value(std::nullopt);
  if (const auto number = plain_number(object.ptr())) return Value(*number);
  std::optional<View> view;
  if (PyByteArray_CheckExact(object.ptr())) {
    const auto bytes = nb::borrow<nb::bytearray>(object);
    view = host_view(bytes.data(), DType::float64, bytes.size() / sizeof(double));
  } else if (PyTuple_CheckExact(object.ptr())) {
    view = view_of(object[0], to_stream(object[1]).value_or(nullptr));
  } else if (const ExchangeApi* api = exchange_api(object.type())) {
    if (const auto tensor = describe(object, *api)) view = view_of(*tensor, *api);
  }
  if (!view) return {};
  return Value(std::move(*view));
}

bool may_be_array(nb::handle weight) { return !weight.is_none() && !plain_number(weight.ptr()); }

/// Whether it may be a masked array of NumPy's.
bool has_mask(nb::handle object) {
  static PyObject* const attribute = PyUnicode_InternFromString("_mask");
  return !is_plain_tensor(object.ptr()) && PyObject_HasAttr(object.ptr(), attribute) != 0;
}

/// A function in Python, which is imported at its first call and then kept for good.
struct Imported {
  const char* module;
  const char* name;
  PyObject* function = nullptr;  // No guarded initialiser sets it: an import may release the GIL.

  template <typename... Arguments>
  nb::object operator()(const Arguments&... arguments) {
    if (function == nullptr) {
      function = nb::getattr(nb::module_::import_(module), name).release().ptr();
    }
    return nb::handle(function)(arguments...);
  }
};

Imported resolve{"rankmeter._values.resolve", "resolve"};
Imported local_weights{"rankmeter._values.shards", "local_weights"};
Imported unmasked_weights{"rankmeter._values.arrays", "unmasked_weights"};
Imported flatten{"rankmeter._values.mappings", "flatten"};

}  // namespace

Argument::Argument(nb::handle object, const Purpose& purpose) : owner_(nb::borrow(object)) {
  if (object.is_none()) return;
  if (const auto number = plain_number(object.ptr())) {
    value_ = *number;
    return;
  }
  if (const auto tensor =
          is_plain_tensor(object.ptr()) ? describe_plain(object.ptr()) : std::nullopt) {
    if (auto view = view_of(*tensor, *torch.api)) {
      value_ = std::move(*view);
      return;
    }
  }
  owner_ = resolve(object, purpose.name, purpose.merged, purpose.members, purpose.indexed);
  std::optional<Value> value = read_resolved(owner_);
  if (!value) {
    throw nb::type_error(fmt::format("{}: cannot read this {}; pass a dense array of real numbers "
                                     "in CPU or CUDA memory",
                                     purpose.name, Py_TYPE(object.ptr())->tp_name)
                             .c_str());
  }
  value_ = std::move(*value);
}

bool Argument::may_take_long() const {
  constexpr std::int64_t large = 1 << 16;  // Some tens of microseconds.
  const View* view = value_.view();
  return view != nullptr && (view->on_device || view->size() >= large);
}

Argument read_weight(nb::handle weight, std::string_view name, nb::handle value, bool indexed) {
  const bool is_array = may_be_array(weight);
  if (is_array && (is_tensor_subclass(value) || is_tensor_subclass(weight))) {
    return {local_weights(weight, nb::make_tuple(value), name), {name}};
  }
  if ((is_array && has_mask(weight)) || ((is_array || indexed) && has_mask(value))) {
    return {unmasked_weights(weight, nb::make_tuple(value), name, indexed), {name}};
  }
  return {weight, {name}};
}

Argument read_shared_weight(nb::handle weight, std::string_view name, const nb::dict& values) {
  if (!may_be_array(weight)) return {weight, {name}};
  const auto any = [&](bool (*holds)(nb::handle)) {
    for (const auto item : values) {
      if (holds(item.second)) return true;
    }
    return holds(weight);
  };
  if (any(is_tensor_subclass)) return {local_weights(weight, values.values(), name), {name}};
  if (any(has_mask)) return {unmasked_weights(weight, values.values(), name, false), {name}};
  return {weight, {name}};
}

nb::dict flattened(const nb::dict& values) { return nb::cast<nb::dict>(flatten(values)); }

bool read_quick_number(PyObject* object, double& number) noexcept {
  const auto take = [&](std::optional<double> found) {
    number = found.value_or(0);
    return found.has_value();
  };
  if (!is_plain_tensor(object)) return take(plain_number(object));
  if (torch.native && torch.scalars.usable() && class_of(object) == torch.dense_class) {
    return !torch.native->is_neg(payload(object)) && torch.scalars.read(payload(object), number);
  }
  if (torch.api == nullptr) return take(number_by_item(object));
  const std::optional<DLTensor> tensor = describe_plain(object);
  return tensor && take(number_of(*tensor));
}

void trust_torch(nb::handle tensor_type, nb::handle parameter_type, nb::handle plain,
                 nb::handle negated) {
  torch = {.tensor_type = tensor_type.inc_ref().ptr(),
           .parameter_type = parameter_type.inc_ref().ptr(),
           .api = exchange_api(tensor_type),
           .native = find_native(plain, negated),
           .scalars = ScalarReader::from_libtorch(),
           .is_cpu = PyUnicode_InternFromString("is_cpu"),
           .ndim = PyUnicode_InternFromString("ndim"),
           .item = PyUnicode_InternFromString("item")};
  if (torch.native) torch.dense_class = class_of(plain);
}

}  // namespace rankmeter::python
