#include <algorithm>
#include <array>
#include <vector>

#include "tests/bindings/mpi/program.h"
#include "tests/bindings/mpi/stand_in_gpu.h"

namespace weft::testing {

// Only rank 1's buffer is on a device.
void check_device_memory() {
  constexpr int kCount = kDeviceBytes / sizeof(int);
  std::vector<int> host(kCount);
  int* const values = world_rank() == 1 ? allocate_device_memory() : host.data();
  const auto fill = [&](int value) {
    with_device_memory([&] { return *(std::fill_n(values, kCount, value) - 1); });
  };
  const auto count_of = [&](int value) {
    return with_device_memory([&] { return static_cast<int>(std::count(values, values + kCount, value)); });
  };
  for (const int count : {4, kCount}) {
    fill(2);
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    require(count_of(6) == count, "all-reduce with one rank's buffer on a device");
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require(count_of(18) == count, "non-blocking all-reduce with one rank's buffer on a device");
  }

  // The ranks learn of the long parts only when they next ask each other.
  for (int call = 0; call < 66; ++call) {
    const int count = call == 1 || call >= 64 ? kCount / 2 : 4;
    const std::array counts{count, 0, 0};
    const std::array places{0, 0, 0};
    const std::vector<int> mine(counts.at(world_rank()), call + 100);
    MPI_Gatherv(mine.data(), counts.at(world_rank()), MPI_INT, values, counts.data(), places.data(), MPI_INT,
                1, MPI_COMM_WORLD);
    require(world_rank() != 1 || count_of(call + 100) == count, "uneven gather to a device");
  }
}

}  // namespace weft::testing
