#include "bindings/mpi/datatypes.h"

#include <algorithm>
#include <optional>

namespace weft::mpi {
namespace {

// How a type was made, and, if as a plain repetition or a copy, from which type.
struct Origin {
  int combiner = MPI_UNDEFINED;
  MPI_Datatype repeated = MPI_DATATYPE_NULL;
};

Origin origin_of(MPI_Datatype type, bool with_repeated) {
  Origin origin;
  int integer = 0;
  MPI_Aint address = 0;
  const auto repeats = [&] {
    return with_repeated &&
           (origin.combiner == MPI_COMBINER_CONTIGUOUS || origin.combiner == MPI_COMBINER_DUP);
  };
#if MPI_VERSION >= 4  // the older functions refuse types that were made with large counts
  MPI_Count integers = 0, addresses = 0, counts = 0, types = 0, count = 0;
  PMPI_Type_get_envelope_c(type, &integers, &addresses, &counts, &types, &origin.combiner);
  if (repeats())
    PMPI_Type_get_contents_c(type, integers, 0, counts, 1, &integer, &address, &count, &origin.repeated);
#else
  int integers = 0, addresses = 0, types = 0;
  PMPI_Type_get_envelope(type, &integers, &addresses, &types, &origin.combiner);
  if (repeats()) PMPI_Type_get_contents(type, integers, 0, 1, &integer, &address, &origin.repeated);
#endif
  return origin;
}

bool is_predefined(int combiner) {
  return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
         combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
}

// A type without gaps may still send its parts in another order than they lie in.
bool keeps_order(MPI_Datatype type) {
  Origin origin = origin_of(type, true);
  if (origin.repeated == MPI_DATATYPE_NULL) return is_predefined(origin.combiner);
  const bool keeps = keeps_order(origin.repeated);
  if (!is_predefined(origin_of(origin.repeated, false).combiner)) PMPI_Type_free(&origin.repeated);
  return keeps;
}

Family family_of(MPI_Datatype type, int combiner) {
  if (!is_predefined(combiner)) return Family::derived;
  if (combiner == MPI_COMBINER_F90_INTEGER) return Family::signed_integer;
  if (combiner == MPI_COMBINER_F90_REAL) return Family::real;
  if (combiner == MPI_COMBINER_F90_COMPLEX) return Family::complex;
  const auto is_one_of = [&](std::initializer_list<MPI_Datatype> types) {
    return std::ranges::find(types, type) != types.end();
  };
  if (is_one_of({MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION, MPI_LONG_DOUBLE}))
    return Family::real;
  if (is_one_of({MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INT16_T,
                 MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER}))
    return Family::signed_integer;
  if (is_one_of({MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT,
                 MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T}))
    return Family::unsigned_integer;
  if (is_one_of({MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX,
                 MPI_COMPLEX, MPI_DOUBLE_COMPLEX}))
    return Family::complex;
#if defined(MPI_REAL8) && defined(MPI_INTEGER8)
  if (is_one_of({MPI_REAL4, MPI_REAL8})) return Family::real;
  if (is_one_of({MPI_INTEGER4, MPI_INTEGER8})) return Family::signed_integer;
#endif
#ifdef MPI_COMPLEX16
  if (is_one_of({MPI_COMPLEX8, MPI_COMPLEX16})) return Family::complex;
#endif
  if (is_one_of({MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL})) return Family::logical;
  if (is_one_of({MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_LONG_INT, MPI_2INT, MPI_SHORT_INT, MPI_LONG_DOUBLE_INT,
                 MPI_2REAL, MPI_2DOUBLE_PRECISION, MPI_2INTEGER}))
    return Family::pair;
  // The standard forbids arithmetic on it, but the libraries allow it.
  if (type == MPI_CHAR) return std::is_signed_v<char> ? Family::signed_integer : Family::unsigned_integer;
  return type == MPI_BYTE ? Family::byte : Family::other;
}

std::optional<weft_op> op_of(MPI_Op op) {
  if (op == MPI_SUM) return WEFT_SUM;
  if (op == MPI_MAX) return WEFT_MAX;
  if (op == MPI_MIN) return WEFT_MIN;
  if (op == MPI_PROD) return WEFT_PROD;
  if (op == MPI_BAND) return WEFT_BAND;
  if (op == MPI_BOR) return WEFT_BOR;
  if (op == MPI_BXOR) return WEFT_BXOR;
  return std::nullopt;
}

bool is_integer(Family family) {
  return family == Family::signed_integer || family == Family::unsigned_integer;
}
bool is_integer_of_c(MPI_Datatype integer) {
#ifdef MPI_INTEGER8
  if (integer == MPI_INTEGER4 || integer == MPI_INTEGER8) return false;
#endif
  return integer != MPI_INTEGER && integer != MPI_AINT && integer != MPI_OFFSET && integer != MPI_COUNT &&
         integer != MPI_CHAR;
}
bool is_logical(MPI_Op op) { return op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR; }
bool is_location(MPI_Op op) { return op == MPI_MINLOC || op == MPI_MAXLOC; }

std::optional<weft_dtype> dtype_of(Family family, MPI_Count bytes, weft_op op) {
  const bool is_bitwise = op >= WEFT_BAND;
  if (family == Family::complex && op != WEFT_SUM) return std::nullopt;
  if (family == Family::byte) return is_bitwise ? std::optional(WEFT_UINT8) : std::nullopt;
  if (family == Family::real || family == Family::complex) {
    if (is_bitwise || (bytes != 4 && bytes != 8)) return std::nullopt;
    return bytes == 4 ? WEFT_FLOAT32 : WEFT_FLOAT64;
  }
  if (!is_integer(family)) return std::nullopt;
  const bool is_signed = family == Family::signed_integer;
  switch (bytes) {
    case 1: return is_signed ? WEFT_INT8 : WEFT_UINT8;
    case 4: return is_signed ? WEFT_INT32 : WEFT_UINT32;
    case 8: return is_signed ? WEFT_INT64 : WEFT_UINT64;
    default: return std::nullopt;
  }
}

}  // namespace

Layout ask_for_layout(MPI_Datatype type) {
  Layout layout;
  MPI_Count lower_bound = 0;
  PMPI_Type_size_x(type, &layout.size);
  PMPI_Type_get_extent_x(type, &lower_bound, &layout.extent);
  PMPI_Type_get_true_extent_x(type, &layout.first_byte, &layout.true_extent);
  layout.is_dense = layout.size == layout.extent && keeps_order(type);
  const int combiner = origin_of(type, false).combiner;
  layout.family = family_of(type, combiner);
  layout.has_logic = combiner == MPI_COMBINER_NAMED && (layout.family == Family::logical ||
                                                        (is_integer(layout.family) && is_integer_of_c(type)));
  if (combiner == MPI_COMBINER_NAMED) named_layouts.put(type, layout);
  return layout;
}

Arithmetic arithmetic_of(const Layout& layout, MPI_Op op) {
  const std::optional<weft_op> own_op = op_of(op);
  if (!own_op) return {Route::foreign_operator};
  const MPI_Count bytes = layout.size / (layout.family == Family::complex ? 2 : 1);
  const std::optional<weft_dtype> dtype = dtype_of(layout.family, bytes, *own_op);
  if (!dtype) return {Route::foreign_type};
  return {Route::weft, *dtype, *own_op, static_cast<size_t>(bytes)};
}

bool is_logical_or_location(const Layout& layout, MPI_Op op) {
  if (is_location(op)) return layout.family == Family::pair;
  return is_logical(op) && layout.has_logic;
}

// Even a minimum may, where there is a NaN or a zero of either sign.
bool may_depend_on_order(const Layout& layout, MPI_Op op) {
  const Family family = layout.family;
  if (op == MPI_SUM || op == MPI_PROD)
    return family == Family::real || family == Family::complex || family == Family::other;
  if (op == MPI_MIN || op == MPI_MAX) return family == Family::real || family == Family::other;
  if (is_location(op)) return family == Family::pair;
  return !op_of(op) && !is_logical(op) && op != MPI_OP_NULL && op != MPI_REPLACE && op != MPI_NO_OP;
}

}  // namespace weft::mpi
