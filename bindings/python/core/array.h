#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <weft/weft.hpp>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weft::python {

namespace nb = nanobind;

[[noreturn]] inline void refuse(const std::string& message) {
  throw Error(WEFT_ERROR_INVALID_ARGUMENT, message);
}

// A contiguous DLPack or buffer object, which this keeps alive.
class Array {
 public:
  enum class Access { read, write };
  static constexpr int kHost = -1;

  // `role` names it in messages.
  Array(nb::handle object, const char* role, Access access);

  void* data() const { return const_cast<void*>(view_.data()); }
  size_t size() const { return view_.size(); }
  size_t last_extent() const { return view_.ndim() == 0 ? 1 : view_.shape(view_.ndim() - 1); }
  std::span<const int64_t> shape() const { return {view_.shape_ptr(), view_.ndim()}; }
  std::string type_name() const;
  size_t item_bytes() const { return view_.itemsize(); }
  // kHost, or the number of a CUDA device.
  int device() const;

  // Types that Weft does not know travel as bytes, `width` of them for each element.
  weft_dtype dtype() const { return dtype_.value_or(WEFT_UINT8); }
  size_t width() const { return dtype_ ? 1 : view_.itemsize(); }

  void expect_reducible() const;
  void expect_fp8() const;
  void expect_size(size_t elements) const;
  void expect_type_of(const Array& other) const;
  void expect_device_of(const Array& other) const;

 private:
  std::string device_name() const;

  nb::ndarray<nb::ro> view_;
  std::string role_;
  std::optional<weft_dtype> dtype_;
};

// The arrays of one call. An optional one that is None stays out.
struct Arrays {
  Arrays() { all.reserve(8); }  // so that references to them hold

  const Array& add(nb::handle object, const char* role, Array::Access access) {
    return all.emplace_back(object, role, access);
  }

  const Array& add(nb::handle object, const char* role, Array::Access access, size_t size) {
    const Array& array = add(object, role, access);
    array.expect_size(size);
    return array;
  }

  template <class T>
  T* add(nb::handle object, const char* role, Array::Access access, size_t size) {
    if (object.is_none()) return nullptr;
    const Array& array = add(object, role, access, size);
    if (array.dtype() != DtypeOf<T>::value)
      refuse(std::string(role) + " must hold " + (std::is_integral_v<T> ? "int32" : "float32"));
    return static_cast<T*>(array.data());
  }

  std::vector<Array> all;
};

// Of a row that is cast to 8 bits.
inline size_t scales_for(size_t hidden) { return (hidden + 127) / 128; }

using Bytes = nb::ndarray<nb::array_api, uint8_t>;

inline Bytes bytes_at(void* address, size_t count, nb::handle owner, int device) {
  const int type = device == Array::kHost ? nb::device::cpu::value : nb::device::cuda::value;
  return {address, {count}, owner, {}, nb::dtype<uint8_t>(), type, std::max(device, 0)};
}

}  // namespace weft::python
