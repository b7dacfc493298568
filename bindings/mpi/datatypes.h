#pragma once

#include <mpi.h>
#include <weft/weft.h>

#include <cstddef>
#include <cstdint>

#include "bindings/mpi/handle_cache.h"
#include "bindings/mpi/routes.h"

namespace weft::mpi {

// Of the predefined types, as the standard groups them for its operators.
enum class Family : uint8_t {
  derived,
  other,
  real,
  complex,
  signed_integer,
  unsigned_integer,
  byte,
  logical,
  pair
};

struct Layout {
  MPI_Count size = 0;  // of the data in one element
  MPI_Count extent = 0;
  MPI_Count first_byte = 0;  // from the buffer's address
  MPI_Count true_extent = 0;
  bool is_dense = false;   // an array of it lies in memory just as it is sent
  bool has_logic = false;  // the logical operators are defined for it
  Family family = Family::derived;
};

inline bool is_valid(MPI_Datatype type) { return type != MPI_DATATYPE_NULL && type != MPI_Datatype{}; }

// A named type is never freed, so what MPI has said of it holds.
constinit inline thread_local HandleCache<MPI_Datatype, Layout> named_layouts;
Layout ask_for_layout(MPI_Datatype type);
inline Layout layout_of(MPI_Datatype type) {
  const Layout* const known = named_layouts.find(type);
  return known != nullptr ? *known : ask_for_layout(type);
}

// An MPI reduction in Weft's terms. The default is for bytes that are only moved.
struct Arithmetic {
  Route route = Route::weft;
  weft_dtype dtype = WEFT_UINT8;
  weft_op op = WEFT_SUM;
  size_t value_bytes = 1;  // a complex number is two values
};

// Combinations that make no sense are left to MPI too, which knows what to say.
Arithmetic arithmetic_of(const Layout& layout, MPI_Op op);

// A logical operator, MPI_MINLOC or MPI_MAXLOC, on a type that it is meant for.
bool is_logical_or_location(const Layout& layout, MPI_Op op);
// False if the result is surely the same in whatever order the ranks' values are combined, or if MPI refuses
// the combination.
bool may_depend_on_order(const Layout& layout, MPI_Op op);

}  // namespace weft::mpi
