#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "tests/bindings/mpi/program.h"

namespace weft::testing {
namespace {

// The second is Weft's, and the first is a receive.
using Requests = std::array<MPI_Request, 2>;

std::vector<std::function<void(Requests&)>> ways_to_make_progress() {
  static int flag = 0;
  static std::array<int, 2> indices;
  return {[](Requests& all) { MPI_Wait(&all[all[1] != MPI_REQUEST_NULL], MPI_STATUS_IGNORE); },
          [](Requests& all) { MPI_Test(&all[all[1] != MPI_REQUEST_NULL], &flag, MPI_STATUS_IGNORE); },
          [](Requests& all) { MPI_Waitall(2, all.data(), MPI_STATUSES_IGNORE); },
          [](Requests& all) { MPI_Testall(2, all.data(), &flag, MPI_STATUSES_IGNORE); },
          [](Requests& all) { MPI_Waitany(2, all.data(), indices.data(), MPI_STATUS_IGNORE); },
          [](Requests& all) { MPI_Testany(2, all.data(), indices.data(), &flag, MPI_STATUS_IGNORE); },
          [](Requests& all) { MPI_Waitsome(2, all.data(), &flag, indices.data(), MPI_STATUSES_IGNORE); },
          [](Requests& all) { MPI_Testsome(2, all.data(), &flag, indices.data(), MPI_STATUSES_IGNORE); },
          [](Requests& all) {
            MPI_Request_get_status(all[1], &flag, MPI_STATUS_IGNORE);
            if (flag) PMPI_Waitall(2, all.data(), MPI_STATUSES_IGNORE);  // as a profiler would
          }};
}

bool has_sums(const std::vector<int>& values) { return std::ranges::count(values, 3) == std::ssize(values); }

// MPICH's collective write goes on only while its own request is tested, and the others need rank 0's part.
void wait_beside_a_write() {
  std::string path = "/tmp/weft-mpi-XXXXXX";
  if (world_rank() == 0) ::close(::mkstemp(path.data()));
  MPI_Bcast(path.data(), static_cast<int>(path.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(MPI_COMM_WORLD, path.c_str(), MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                &file);
  std::vector<int> values(1, world_rank());
  const int written = 1;
  Requests requests{};
  MPI_File_iwrite_at_all(file, MPI_Offset{4} * world_rank(), &written, 1, MPI_INT, requests.data());
  if (world_rank() != 0) MPI_Wait(requests.data(), MPI_STATUS_IGNORE);
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  MPI_File_close(&file);
  require(has_sums(values), "a non-blocking all-reduce beside a write");
}

}  // namespace

void check_non_blocking() {
  wait_beside_a_write();
  MPI_Comm world = MPI_COMM_WORLD;
  const int rank = world_rank();
  for (const int count : {1, 100'000}) {
    // A rank begins only after the one before it has returned from the call.
    for (const auto& make_progress : ways_to_make_progress()) {
      std::vector<int> values(count, rank);
      Requests requests{};
      if (rank > 0) MPI_Recv(nullptr, 0, MPI_INT, rank - 1, 0, world, MPI_STATUS_IGNORE);
      MPI_Iallreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, world, &requests[1]);
      MPI_Irecv(nullptr, 0, MPI_INT, rank == 0 ? 2 : MPI_PROC_NULL, 0, world, requests.data());
      MPI_Send(nullptr, 0, MPI_INT, (rank + 1) % 3, 0, world);
      while (std::ranges::count(requests, MPI_REQUEST_NULL) < 2) make_progress(requests);
      require(has_sums(values), "a non-blocking all-reduce");
    }

    // Rank 0's calls must go on while it waits for something else, and after their communicator has gone.
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(world, &comm);
    MPI_Barrier(comm);
    std::array<std::vector<int>, 2> values{std::vector(count, rank), std::vector(count, rank)};
    Requests requests{};
    for (const int index : {0, 1})
      MPI_Iallreduce(MPI_IN_PLACE, values[index].data(), count, MPI_INT, MPI_SUM, comm, &requests[index]);
    MPI_Comm_free(&comm);
    if (rank == 0) MPI_Recv(nullptr, 0, MPI_INT, 1, 1, world, MPI_STATUS_IGNORE);
    for (const int index : {1, 0}) MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(nullptr, 0, MPI_INT, 0, 1, world);
    require(std::ranges::all_of(values, has_sums), "two non-blocking all-reduces");
  }
}

}  // namespace weft::testing
