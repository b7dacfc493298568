// MPI's collectives. Each also has a non-blocking form and a persistent one, with further parameters.
#pragma once

// X(name, non-blocking name, the parameters of each form, whether it reduces). The blocking form ends with
// the communicator, and a reduction's fourth and fifth parameters are its datatype and its operator.
#define WEFT_COLLECTIVES_WITH_COUNTS(X)                         \
  X(Allreduce, Iallreduce, 6, 7, 8, true)                       \
  X(Reduce, Ireduce, 7, 8, 9, true)                             \
  X(Reduce_scatter, Ireduce_scatter, 6, 7, 8, true)             \
  X(Reduce_scatter_block, Ireduce_scatter_block, 6, 7, 8, true) \
  X(Bcast, Ibcast, 5, 6, 7, false)                              \
  X(Allgather, Iallgather, 7, 8, 9, false)                      \
  X(Allgatherv, Iallgatherv, 8, 9, 10, false)                   \
  X(Alltoall, Ialltoall, 7, 8, 9, false)                        \
  X(Alltoallv, Ialltoallv, 9, 10, 11, false)                    \
  X(Gather, Igather, 8, 9, 10, false)                           \
  X(Gatherv, Igatherv, 9, 10, 11, false)                        \
  X(Scatter, Iscatter, 8, 9, 10, false)                         \
  X(Scatterv, Iscatterv, 9, 10, 11, false)                      \
  X(Scan, Iscan, 6, 7, 8, true)                                 \
  X(Exscan, Iexscan, 6, 7, 8, true)                             \
  X(Alltoallw, Ialltoallw, 9, 10, 11, false)                    \
  X(Neighbor_allgather, Ineighbor_allgather, 7, 8, 9, false)    \
  X(Neighbor_allgatherv, Ineighbor_allgatherv, 8, 9, 10, false) \
  X(Neighbor_alltoall, Ineighbor_alltoall, 7, 8, 9, false)      \
  X(Neighbor_alltoallv, Ineighbor_alltoallv, 9, 10, 11, false)  \
  X(Neighbor_alltoallw, Ineighbor_alltoallw, 9, 10, 11, false)

#define WEFT_COLLECTIVES(X) X(Barrier, Ibarrier, 1, 2, 3, false) WEFT_COLLECTIVES_WITH_COUNTS(X)

namespace weft::mpi {

#define WEFT_FORMS(name, non_blocking, ...) name, non_blocking, name##_init,
enum class Function { WEFT_COLLECTIVES(WEFT_FORMS) };  // NOLINT(readability-identifier-naming): MPI's names
#undef WEFT_FORMS

#define WEFT_FORMS(name, non_blocking, ...) "MPI_" #name, "MPI_" #non_blocking, "MPI_" #name "_init",
inline constexpr const char* kFunctionNames[] = {WEFT_COLLECTIVES(WEFT_FORMS)};
#undef WEFT_FORMS

}  // namespace weft::mpi
