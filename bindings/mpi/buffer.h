#pragma once

#include <mpi.h>

#include <climits>
#include <cstddef>
#include <exception>
#include <memory>

#include "bindings/mpi/datatypes.h"

namespace weft::mpi {

// An error code that has been through the error handler. The entry point returns it.
struct Raised : std::exception {
  explicit Raised(int code) : error(code) {}
  int error;
};

inline void throw_if_raised(int error) {
  if (error != MPI_SUCCESS) throw Raised(error);
}

using Bytes = std::unique_ptr<std::byte[]>;
inline Bytes allocate(size_t bytes) {
  return bytes == 0 ? nullptr : std::make_unique_for_overwrite<std::byte[]>(bytes);
}

// A caller's array. Weft uses it where it lies if it can, and otherwise a packed copy.
class Buffer {
 public:
  // One that this rank does not use.
  Buffer() = default;
  // `layout` is that of `type`.
  Buffer(const void* address, size_t count, MPI_Datatype type, const Layout& layout)
      : address_(static_cast<std::byte*>(const_cast<void*>(address))),
        count_(count),
        type_(type),
        layout_(layout) {}

  // Elements [first, first + count) of it.
  Buffer part(MPI_Count first, size_t count) const;

  size_t bytes() const { return count_ * static_cast<size_t>(layout_.size); }
  size_t count() const { return count_; }
  MPI_Datatype type() const { return type_; }
  const Layout& layout() const { return layout_; }
  std::byte* address() const { return address_; }
  bool is_dense() const { return count_ == 0 || layout_.is_dense; }
  bool is_missing() const { return bytes() > 0 && (address_ == MPI_IN_PLACE || (is_dense() && !address_)); }
  // Whether the CPU cannot read it.
  bool is_on_device() const;

  // These go through the MPI library, which knows its datatypes, and device memory if it supports that.
  void pack(std::byte* to, MPI_Comm comm) const;
  void unpack(const std::byte* from, MPI_Comm comm) const;

 private:
  template <class Convert>
  void in_pieces(const Convert& convert) const;

  std::byte* address_ = nullptr;
  size_t count_ = 0;
  MPI_Datatype type_ = MPI_BYTE;
  Layout layout_;
};

// A count and a datatype, with the buffer that they describe.
struct Data {
  const void* address;
  MPI_Count count;
  MPI_Datatype type;
};

// A call's Data, checked and measured.
struct Array {
  explicit Array(const Data& given) : data(given) {
    if (data.count < 0 || !is_valid(data.type)) return;
    layout = layout_of(data.type);
    if (__builtin_mul_overflow(data.count, layout.size, &bytes)) return;
    route = bytes == 0 ? Route::empty : Route::weft;
  }

  Buffer at(const void* address, size_t times = 1) const {
    return {address, static_cast<size_t>(data.count) * times, data.type, layout};
  }
  Buffer buffer(size_t times = 1) const { return at(data.address, times); }

  // Some rank may have to copy all of it.
  Route route_to_move() const { return route == Route::weft && bytes > INT_MAX ? Route::too_large : route; }

  Data data;
  Layout layout;
  size_t bytes = 0;
  Route route = Route::invalid;
};

}  // namespace weft::mpi
