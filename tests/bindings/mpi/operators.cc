// Reductions whose arithmetic stays the MPI library's.
#include <algorithm>
#include <array>
#include <cstddef>

#include "tests/bindings/mpi/compare.h"

namespace weft::testing {
namespace {

template <class Value>
struct Located {
  Located() = default;
  explicit Located(int number)
      : value(static_cast<Value>(number % 3)), place(10 - world_rank()) {}  // with ties
  bool operator==(const Located&) const = default;

  Value value;
  int place;
};

template <class T>
void check_every_reduction(MPI_Datatype type, MPI_Op op, int count) {
  const int rank = world_rank();
  const size_t all = size_t{1} * count * world_size();
  MPI_Comm world = MPI_COMM_WORLD;
  compare<T>("all-reduce", count, [&](bool own, const T*, T* out) {
    EITHER(Allreduce)(MPI_IN_PLACE, out, count, type, op, world);
  });
  compare<T>("reduce", count, [&](bool own, const T* in, T* out) {
    EITHER(Reduce)(in, rank == 2 ? out : nullptr, count, type, op, 2, world);
  });
  compare<T>("reduce-scatter in blocks", all, [&](bool own, const T* in, T* out) {
    EITHER(Reduce_scatter_block)(in, out, count, type, op, world);
  });
  const std::array counts{count, 0, count + 1};
  compare<T>("reduce-scatter", all, [&](bool own, const T* in, T* out) {
    EITHER(Reduce_scatter)(in, out, counts.data(), type, op, world);
  });
}

// Only `term` is data.
struct Spaced {
  int gap;
  int term;
};

// Neither commutes nor associates, so the result shows the whole order.
void combine(void* left, void* right, int* count, MPI_Datatype* /*type*/) {
  for (int index = 0; index < *count; ++index) {
    int& result = static_cast<Spaced*>(right)[index].term;
    result = 10 * static_cast<const Spaced*>(left)[index].term + 3 * result;
  }
}

}  // namespace

void check_other_operators() {
  for (const int count : {1, 5003}) {
    for (MPI_Op op : {MPI_LAND, MPI_LOR, MPI_LXOR}) check_every_reduction<int>(MPI_INT, op, count);
    for (MPI_Op op : {MPI_MINLOC, MPI_MAXLOC}) {
      check_every_reduction<Located<int>>(MPI_2INT, op, count);
      check_every_reduction<Located<double>>(MPI_DOUBLE_INT, op, count);
    }
  }
  bool all = world_rank() != 1;
  MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_CXX_BOOL, MPI_LAND, MPI_COMM_WORLD);
  require(!all, "a logical and");
}

void check_operators_in_order() {
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(combine, 0, &op);
  const MPI_Aint place = offsetof(Spaced, term);
  MPI_Datatype term = MPI_DATATYPE_NULL;
  MPI_Datatype spaced = MPI_DATATYPE_NULL;
  MPI_Type_create_hindexed_block(1, 1, &place, MPI_INT, &term);
  MPI_Type_create_resized(term, 0, sizeof(Spaced), &spaced);
  MPI_Type_commit(&spaced);
  for (const int count : {2, 100'001}) {
    std::vector<Spaced> values(count, {-1, world_rank() + 1});
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, spaced, op, MPI_COMM_WORLD);
    const auto is_right = [](Spaced value) {
      return value.gap == -1 && value.term == 10 * (10 + 3 * 2) + 3 * 3;
    };
    require(std::ranges::all_of(values, is_right), "a user's operator in the tree's order");
  }
  // Of the three orders, only (a + b) + c gives 1.
  long double wide = std::array{1e30L, -1e30L, 1.0L}.at(world_rank());
  MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  require(wide == 1, "the tree's sum of long doubles");
}

}  // namespace weft::testing
