// What MPI applications do besides large collectives, with and without Weft. Run it under the preload: each
// habit takes turns between the MPI names, which Weft has, and the PMPI names, which are the library's own.
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <vector>

namespace {

constexpr int kTurns = 7;

int rank = 0;
int ranks = 0;

void work(double microseconds) {
  for (const double end = MPI_Wtime() + microseconds * 1e-6; MPI_Wtime() < end;) {
  }
}

// `step(plain, index)` is one pass of the application's loop.
void compare(const char* habit, int steps, const std::function<void(bool, int)>& step) {
  std::vector<double> seconds[2];
  for (int turn = 0; turn < 2 * kTurns; ++turn) {
    const bool plain = turn % 2 != 0;
    PMPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int index = 0; index < steps; ++index) step(plain, index);
    PMPI_Barrier(MPI_COMM_WORLD);
    seconds[plain].push_back(MPI_Wtime() - start);
  }
  for (std::vector<double>& times : seconds) std::ranges::sort(times);
  const double weft = seconds[0][kTurns / 2] / steps * 1e6;
  const double plain = seconds[1][kTurns / 2] / steps * 1e6;
  if (rank == 0) std::printf("%-28s %10.2f %10.2f %7.2fx\n", habit, weft, plain, plain / weft);
}

#define EITHER(function) (plain ? PMPI_##function : MPI_##function)

void compare_all(MPI_Comm world) {
  constexpr int kPart = 8192;
  std::vector<double> sent(size_t{kPart} * ranks);
  std::vector<double> received(sent.size());
  double* const in = sent.data();
  double* const out = received.data();
  std::vector<int> counts(ranks);
  std::vector<int> places(ranks);
  for (int peer = 0; peer < ranks; ++peer) {
    counts[peer] = 4 + (peer + rank) % 3;
    places[peer] = 8 * peer;
  }
  const int own = 4 + rank % 3;

  compare("broadcasts", 20000, [&](bool plain, int) { EITHER(Bcast)(in, 4, MPI_DOUBLE, 0, world); });
  compare("broadcasts, roots in turn", 5000,
          [&](bool plain, int index) { EITHER(Bcast)(in, 512, MPI_DOUBLE, index % ranks, world); });
  compare("reduces", 20000,
          [&](bool plain, int) { EITHER(Reduce)(in, out, 4, MPI_DOUBLE, MPI_SUM, 0, world); });
  compare("reduces amid uneven work", 2000, [&](bool plain, int index) {
    work(index % ranks == rank ? 40 : 0);
    EITHER(Reduce)(in, out, 4, MPI_DOUBLE, MPI_SUM, 0, world);
  });
  compare("gathers", 10000,
          [&](bool plain, int) { EITHER(Gather)(in, 4, MPI_DOUBLE, out, 4, MPI_DOUBLE, 0, world); });
  compare("uneven gathers", 10000, [&](bool plain, int) {
    EITHER(Gatherv)(in, own, MPI_DOUBLE, out, counts.data(), places.data(), MPI_DOUBLE, 0, world);
  });
  compare("uneven scatters", 10000, [&](bool plain, int) {
    EITHER(Scatterv)(in, counts.data(), places.data(), MPI_DOUBLE, out, own, MPI_DOUBLE, 0, world);
  });
  compare("uneven all-to-alls", 5000, [&](bool plain, int) {
    EITHER(Alltoallv)(in, counts.data(), places.data(), MPI_DOUBLE, out, counts.data(), places.data(),
                      MPI_DOUBLE, world);
  });
  compare("all-to-alls of 64 KiB", 200,
          [&](bool plain, int) { EITHER(Alltoall)(in, kPart, MPI_DOUBLE, out, kPart, MPI_DOUBLE, world); });
  compare("minimum and its place", 5000,
          [&](bool plain, int) { EITHER(Allreduce)(in, out, 1, MPI_DOUBLE_INT, MPI_MINLOC, world); });
  compare("non-blocking all-reduces", 5000, [&](bool plain, int) {
    MPI_Request request = MPI_REQUEST_NULL;
    EITHER(Iallreduce)(in, out, 1, MPI_DOUBLE, MPI_SUM, world, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  });
  for (const int calls : {1, 10000}) {
    compare(calls == 1 ? "communicators for 1 call" : "communicators for 10,000", calls == 1 ? 100 : 2,
            [&](bool plain, int) {
              MPI_Comm comm = MPI_COMM_NULL;
              MPI_Comm_dup(world, &comm);
              for (int call = 0; call < calls; ++call)
                EITHER(Allreduce)(in, out, 1, MPI_DOUBLE, MPI_SUM, comm);
              MPI_Comm_free(&comm);
            });
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (rank == 0)
    std::printf("%-28s %10s %10s   (median microseconds a step, %d ranks)\n", "", "weft", "mpi", ranks);
  compare_all(MPI_COMM_WORLD);
  return MPI_Finalize();
}
