#include "scalar_reader.hpp"

#include <dlfcn.h>

#include <bit>
#include <cstring>
#include <type_traits>

namespace rankmeter::python {
namespace {

/// False if the storage was resized to nothing, as FSDP leaves it: the address is then the
/// offset.
template <typename Stored>
bool load(const void* data, std::int64_t offset, double& number) {
  if (reinterpret_cast<std::intptr_t>(data) == offset * std::int64_t{sizeof(Stored)}) return false;
  Stored value;
  std::memcpy(&value, data, sizeof value);
  if constexpr (std::is_same_v<Stored, std::uint16_t>) {
    number = std::bit_cast<float>(std::uint32_t{value} << 16);
  } else {
    number = static_cast<double>(value);
  }
  return true;
}

}  // namespace

ScalarReader ScalarReader::from_libtorch() {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return {};
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
  };
  const auto ask = [&](std::int32_t& constant, const char* name) {
    std::int32_t (*function)() = nullptr;
    if (find(function, name)) constant = function();
    return function != nullptr;
  };
  ScalarReader reader;
  reader.usable_ = find(reader.has_storage_, "torch_has_storage") &&
                   find(reader.device_type_, "aoti_torch_get_device_type") &&
                   find(reader.dtype_, "aoti_torch_get_dtype") &&
                   find(reader.size_, "aoti_torch_get_numel") &&
                   find(reader.storage_offset_, "aoti_torch_get_storage_offset") &&
                   find(reader.data_, "torch_get_const_data_ptr") &&
                   ask(reader.cpu_, "aoti_torch_device_type_cpu") &&
                   ask(reader.float32_, "aoti_torch_dtype_float32") &&
                   ask(reader.float64_, "aoti_torch_dtype_float64") &&
                   ask(reader.bfloat16_, "aoti_torch_dtype_bfloat16") &&
                   ask(reader.int64_, "aoti_torch_dtype_int64");
  return reader;
}

bool ScalarReader::read(const void* tensor, double& number) const noexcept {
  const auto holds = [tensor]<typename Field>(Getter<Field> get, Field wanted) {
    Field field{};
    return get(tensor, &field) == 0 && field == wanted;
  };
  // In this order none of them fails, which would print a line.
  if (!holds(has_storage_, true) || !holds(device_type_, cpu_) || !holds(size_, std::int64_t{1})) {
    return false;
  }
  std::int32_t dtype = 0;
  std::int64_t offset = 0;
  const void* data = nullptr;
  if (dtype_(tensor, &dtype) != 0 || storage_offset_(tensor, &offset) != 0) return false;
  if (data_(tensor, &data) != 0 || data == nullptr) return false;
  if (dtype == float32_) return load<float>(data, offset, number);
  if (dtype == float64_) return load<double>(data, offset, number);
  if (dtype == int64_) return load<std::int64_t>(data, offset, number);
  if (dtype == bfloat16_) return load<std::uint16_t>(data, offset, number);
  return false;
}

}  // namespace rankmeter::python
