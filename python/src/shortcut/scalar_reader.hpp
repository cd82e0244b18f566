#pragma once

#include <cstdint>

namespace rankmeter::python {

/// Reads a CPU tensor of one element through libtorch's stable C functions, each of which reads one
/// field. DLPack would take a reference to the tensor, and for that the GIL once more, which makes
/// a write half as slow again.
class ScalarReader {
 public:
  /// It is usable from torch 2.14 on. libtorch must be loaded.
  static ScalarReader from_libtorch();

  [[nodiscard]] bool usable() const { return usable_; }
  /// `tensor` is an `at::Tensor`. False for any other shape or device, for a rare dtype, and
  /// where it has no memory. It must not be lazily negated.
  bool read(const void* tensor, double& number) const noexcept;

 private:
  /// Returns 0 if it has set the field.
  template <typename Field>
  using Getter = std::int32_t (*)(const void* tensor, Field* field);

  bool usable_ = false;
  Getter<bool> has_storage_ = nullptr;
  Getter<std::int32_t> device_type_ = nullptr;
  Getter<std::int32_t> dtype_ = nullptr;
  Getter<std::int64_t> size_ = nullptr;
  Getter<std::int64_t> storage_offset_ = nullptr;
  Getter<const void*> data_ = nullptr;
  std::int32_t cpu_ = 0;
  std::int32_t float32_ = 0;
  std::int32_t float64_ = 0;
  std::int32_t bfloat16_ = 0;
  std::int32_t int64_ = 0;
};

}  // namespace rankmeter::python
