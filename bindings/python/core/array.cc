#include "array.h"

#include <algorithm>
#include <array>

namespace weft::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct KnownType {
  Code code;
  int bits;
  weft_dtype dtype;
};

constexpr std::array<KnownType, 12> kKnownTypes{{{Code::Float, 32, WEFT_FLOAT32},
                                                 {Code::Float, 64, WEFT_FLOAT64},
                                                 {Code::Float, 16, WEFT_FLOAT16},
                                                 {Code::Bfloat, 16, WEFT_BFLOAT16},
                                                 {Code::Int, 8, WEFT_INT8},
                                                 {Code::Int, 32, WEFT_INT32},
                                                 {Code::Int, 64, WEFT_INT64},
                                                 {Code::UInt, 8, WEFT_UINT8},
                                                 {Code::UInt, 32, WEFT_UINT32},
                                                 {Code::UInt, 64, WEFT_UINT64},
                                                 {Code::Float8_E4M3FN, 8, WEFT_FLOAT8_E4M3},
                                                 {Code::Float8_E5M2, 8, WEFT_FLOAT8_E5M2}}};

std::optional<weft_dtype> dtype_of(nb::dlpack::dtype type) {
  for (const KnownType& known : kKnownTypes) {
    if (known.code == static_cast<Code>(type.code) && known.bits == type.bits) return known.dtype;
  }
  return std::nullopt;
}

bool is_row_major(const nb::ndarray<nb::ro>& view) {
  int64_t expected = 1;
  for (size_t axis = view.ndim(); axis-- > 0; expected *= static_cast<int64_t>(view.shape(axis))) {
    if (view.shape(axis) > 1 && view.stride(axis) != expected) return view.size() == 0;
  }
  return true;
}

}  // namespace

Array::Array(nb::handle object, const char* role, Access access) : role_(role) {
  if (nb::ndarray<> writable; access == Access::write && nb::try_cast(object, writable, false)) {
    view_ = nb::ndarray<nb::ro>(writable);
  } else if (nb::try_cast(object, view_, false) && view_.is_valid() && access == Access::write) {
    refuse(role_ + " is read-only, but this call writes to it");
  }
  if (!view_.is_valid()) {
    refuse(role_ + " is a " + nb::inst_name(object).c_str() +
           ", but must be an array of numbers, in this machine's byte order, with the DLPack or buffer "
           "protocol");
  }
  if (!is_row_major(view_)) refuse(role_ + " is strided or transposed; pass a C-contiguous array");
  if (view_.dtype().lanes != 1 || view_.dtype().bits % 8 != 0) refuse(role_ + " has packed elements");
  dtype_ = dtype_of(view_.dtype());
}

int Array::device() const {
  switch (view_.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return kHost;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return view_.device_id();
    default: refuse(role_ + " is neither in host memory nor on a CUDA device");
  }
}

void Array::expect_reducible() const {
  if (dtype_) return;
  refuse(role_ + " holds " + type_name() +
         ", which cannot be reduced; use real floats, or integers of 8, 32 or 64 bits");
}

void Array::expect_fp8() const {
  if (dtype_ != WEFT_FLOAT8_E4M3 && dtype_ != WEFT_UINT8)
    refuse("with fp8, " + role_ + " must hold float8_e4m3fn, or uint8 for its bits");
}

void Array::expect_size(size_t elements) const {
  if (size() == elements) return;
  refuse(role_ + " has " + std::to_string(size()) + " elements, but must have " + std::to_string(elements));
}

void Array::expect_type_of(const Array& other) const {
  if (view_.dtype() == other.view_.dtype()) return;
  refuse(role_ + " holds " + type_name() + ", but " + other.role_ + " holds " + other.type_name());
}

void Array::expect_device_of(const Array& other) const {
  if (device() == other.device()) return;
  refuse(role_ + " is on " + device_name() + ", but " + other.role_ + " is on " + other.device_name());
}

std::string Array::type_name() const {
  const std::string bits = std::to_string(view_.dtype().bits);
  switch (static_cast<Code>(view_.dtype().code)) {
    case Code::Int: return "int" + bits;
    case Code::UInt: return "uint" + bits;
    case Code::Float: return "float" + bits;
    case Code::Bfloat: return "bfloat" + bits;
    case Code::Complex: return "complex" + bits;
    case Code::Bool: return "bool";
    default: return "DLPack's type " + std::to_string(view_.dtype().code);
  }
}

std::string Array::device_name() const {
  return device() == kHost ? "the CPU" : "cuda:" + std::to_string(device());
}

}  // namespace weft::python
