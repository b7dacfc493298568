#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <numeric>
#include <vector>

#include "tests/bindings/mpi/compare.h"

namespace weft::testing {
namespace {

template <class T>
void check_all_reduce(MPI_Datatype type, std::initializer_list<MPI_Op> ops) {
  for (MPI_Op op : ops) {
    compare<T>("all-reduce", 7, [&](bool own, const T* in, T* out) {
      EITHER(Allreduce)(in, out, 7, type, op, MPI_COMM_WORLD);
    });
  }
}

template <class... Ts>
void check_integers(const std::array<MPI_Datatype, sizeof...(Ts)>& types) {
  size_t next = 0;
  (check_all_reduce<Ts>(types[next++], {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR}),
   ...);
}

void check_other_reductions(int count, bool in_place) {
  const int rank = world_rank();
  const size_t all = size_t{1} * count * world_size();
  const auto from = [&](const void* in) { return in_place ? MPI_IN_PLACE : in; };
  compare<float>("all-reduce", count, [&](bool own, const float* in, float* out) {
    EITHER(Allreduce)(from(in), out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  });
  // MPICH 4.0 itself crashes in place unless the root is 0.
  compare<int>("reduce", count, [&](bool own, const int* in, int* out) {
    EITHER(Reduce)(rank == 1 && !own ? from(in) : in, rank == 1 ? out : nullptr, count, MPI_INT, MPI_MAX, 1,
                   MPI_COMM_WORLD);
  });
  compare<int>("reduce-scatter in blocks", all, [&](bool own, const int* in, int* out) {
    EITHER(Reduce_scatter_block)(from(in), out, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    std::fill(out + count, out + all, 0);  // undefined in place
  });
  for (const bool even : {true, false}) {
    std::vector<int> counts(world_size(), count);
    if (!even) counts[1] = 0;
    compare<double>("reduce-scatter", all, [&](bool own, const double* in, double* out) {
      EITHER(Reduce_scatter)(from(in), out, counts.data(), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
      std::fill(out + counts[rank], out + all, 0);
    });
  }
}

struct Spelling {
  int count;
  MPI_Datatype type;
};

// Ways to say "`ints` ints", which span at most twice as many.
std::vector<Spelling> spellings_of(int ints) {
  std::vector<Spelling> all{{ints, MPI_INT}, {ints / 2}, {1}, {ints / 2}, {1}};
  const std::array backwards{1, 0};
  LARGE_COUNT(MPI_Type_contiguous)(2, MPI_INT, &all[1].type);
  MPI_Type_vector(ints, 1, 2, MPI_INT, &all[2].type);
  MPI_Type_create_indexed_block(2, 1, backwards.data(), MPI_INT, &all[3].type);  // no gaps, but out of order
  MPI_Type_contiguous(ints / 2, all[3].type, &all[4].type);
  for (size_t index = 1; index < all.size(); ++index) MPI_Type_commit(&all[index].type);
  return all;
}

void check_moves(const Spelling& sent, const Spelling& received, size_t room) {
  compare<int>("broadcast", room, [&](bool own, const int*, int* out) {
    EITHER(Bcast)(out, sent.count, sent.type, 1, MPI_COMM_WORLD);
  });
  for (const bool in_place : {false, true}) {
    compare<int>("all-gather", room, [&](bool own, const int* in, int* out) {
      EITHER(Allgather)(in_place ? MPI_IN_PLACE : in, sent.count, in_place ? MPI_DATATYPE_NULL : sent.type,
                        out, received.count, received.type, MPI_COMM_WORLD);
    });
    const bool stays = in_place && world_rank() == 1;
    compare<int>("gather", room, [&](bool own, const int* in, int* out) {
      EITHER(Gather)(stays ? MPI_IN_PLACE : in, sent.count, sent.type, out, received.count, received.type, 1,
                     MPI_COMM_WORLD);
    });
    compare<int>("scatter", room, [&](bool own, const int* in, int* out) {
      EITHER(Scatter)(in, sent.count, sent.type, stays ? MPI_IN_PLACE : out, received.count, received.type, 1,
                      MPI_COMM_WORLD);
    });
    compare<int>("all-to-all", room, [&](bool own, const int* in, int* out) {
      EITHER(Alltoall)(in_place ? MPI_IN_PLACE : in, sent.count, sent.type, out, received.count,
                       received.type, MPI_COMM_WORLD);
    });
  }
}

// Parts of up to `scale` times 3 elements, some empty, which lie in the reverse order of the ranks.
void check_uneven(int scale, MPI_Datatype type, bool in_place) {
  const int rank = world_rank();
  const int ranks = world_size();
  std::vector<int> of_each(ranks);
  std::vector<int> with_each(ranks);
  std::vector<int> places(ranks);
  for (int peer = 0; peer < ranks; ++peer) {
    of_each[peer] = peer * 2 % 4 * scale + peer / 2;
    with_each[peer] = (rank + peer) % 4 * scale;
    places[peer] = (1 - peer) * 3 * scale;
  }
  const int middle = 2 * 3 * scale * ranks;  // so that some displacements are negative
  const size_t room = size_t{2} * middle;
  const bool stays = in_place && rank == 1;
  MPI_Comm world = MPI_COMM_WORLD;
  compare<int>("uneven all-gather", room, [&](bool own, const int* in, int* out) {
    EITHER(Allgatherv)(in_place ? MPI_IN_PLACE : in, of_each[rank], type, out + middle, of_each.data(),
                       places.data(), type, world);
  });
  compare<int>("uneven all-to-all", room, [&](bool own, const int* in, int* out) {
    // In place, the libraries' own have had faults with negative displacements. `out` starts as `in`.
    EITHER(Alltoallv)(in_place && !own ? MPI_IN_PLACE : in + middle, with_each.data(), places.data(), type,
                      out + middle, with_each.data(), places.data(), type, world);
  });
  compare<int>("uneven gather", room, [&](bool own, const int* in, int* out) {
    EITHER(Gatherv)(stays ? MPI_IN_PLACE : in, of_each[rank], type, out + middle,
                    rank == 1 ? of_each.data() : nullptr, places.data(), type, 1, world);
  });
  compare<int>("uneven scatter", room, [&](bool own, const int* in, int* out) {
    EITHER(Scatterv)(in + middle, rank == 1 ? of_each.data() : nullptr, places.data(), type,
                     stays ? MPI_IN_PLACE : out, of_each[rank], type, 1, world);
  });
}

}  // namespace

// Long parts come while short ones are expected, and the other way round.
void check_uneven_parts() {
  MPI_Datatype spaced = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
  MPI_Type_commit(&spaced);
  for (int call = 0; call < 72; ++call) {
    const int scale = std::array{1, 2, 100, 20'000}[call / 4 % (call < 16 || call >= 56 ? 4 : 2)];
    check_uneven(call >= 68 ? 20'000 : scale, call % 2 == 0 ? MPI_INT : spaced, call / 2 % 2 != 0);
  }
}

void check_reductions() {
  check_integers<signed char, unsigned char, int, unsigned, long, uint64_t>(
      {MPI_SIGNED_CHAR, MPI_UNSIGNED_CHAR, MPI_INT, MPI_UNSIGNED, MPI_LONG, MPI_UINT64_T});
  // Not by comparison: MPICH 4.0 orders unsigned numbers as if they had signs.
  unsigned most = world_rank() == 1 ? ~0U : 1;
  MPI_Allreduce(MPI_IN_PLACE, &most, 1, MPI_UNSIGNED, MPI_MAX, MPI_COMM_WORLD);
  require(most == ~0U, "an unsigned maximum");
  check_all_reduce<float>(MPI_FLOAT, {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX});
  check_all_reduce<double>(MPI_DOUBLE, {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX});
  check_all_reduce<std::complex<double>>(MPI_C_DOUBLE_COMPLEX, {MPI_SUM, MPI_PROD});
  check_all_reduce<unsigned char>(MPI_BYTE, {MPI_BXOR});
  check_all_reduce<short>(MPI_SHORT, {MPI_SUM});
  for (const int count : {3, 100'000}) {
    for (const bool in_place : {false, true}) check_other_reductions(count, in_place);
  }
  compare<char>("all-reduce that is misaligned on one rank", 16, [&](bool own, const char* in, char* out) {
    EITHER(Allreduce)(in + (world_rank() == 1), out + (world_rank() == 1), 2, MPI_INT, MPI_BXOR,
                      MPI_COMM_WORLD);
  });
}

void check_datatypes() {
  for (const int ints : {6, 70'000}) {
    const std::vector<Spelling> all = spellings_of(ints);
    for (size_t turn = world_rank(); turn < all.size() + world_rank(); ++turn)
      check_moves(all[turn % all.size()], all[2 * turn % all.size()], size_t{2} * ints * world_size());
  }
  std::array values{world_rank(), -1, world_rank() + 10};
  std::array<MPI_Aint, 2> addresses{};
  MPI_Get_address(&values[2], addresses.data());
  MPI_Get_address(values.data(), &addresses[1]);
  MPI_Datatype absolute = MPI_DATATYPE_NULL;
  MPI_Type_create_hindexed_block(2, 1, addresses.data(), MPI_INT, &absolute);
  MPI_Type_commit(&absolute);
  LARGE_COUNT(MPI_Bcast)(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD);
  require(values == std::array{1, -1, 11}, "broadcast from MPI_BOTTOM");
}

}  // namespace weft::testing
