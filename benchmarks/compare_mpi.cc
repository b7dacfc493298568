// Weft beside the MPI library that this is built with, on host memory. Run it under that library's mpirun.
#include <fmt/format.h>
#include <weft/mpi.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "benchmarks/comparison.h"
#include "support/units.h"

namespace weft::bench {
namespace {

void call_mpi_all_to_all_v(const Workload& workload, const std::byte* in, std::byte* out) {
  static std::array<std::vector<int>, 4> lists;  // kept, so that no timed call allocates
  auto& [in_counts, in_offsets, out_counts, out_offsets] = lists;
  const auto as_ints = [](const std::vector<size_t>& numbers, std::vector<int>& ints) {
    ints.assign(numbers.begin(), numbers.end());
    return ints.data();
  };
  MPI_Alltoallv(in, as_ints(workload.sent().counts, in_counts), as_ints(workload.sent().offsets, in_offsets),
                MPI_FLOAT, out, as_ints(workload.received().counts, out_counts),
                as_ints(workload.received().offsets, out_offsets), MPI_FLOAT, MPI_COMM_WORLD);
}

void call_mpi(const Workload& workload, const std::byte* in, std::byte* out, void*) {
  const Collective& collective = workload.collective();
  const int count = static_cast<int>(collective.count);
  switch (collective.kind) {
    case CollectiveKind::all_reduce: MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); break;
    case CollectiveKind::all_gather:
      MPI_Allgather(in, count, MPI_FLOAT, out, count, MPI_FLOAT, MPI_COMM_WORLD);
      break;
    case CollectiveKind::reduce_scatter:
      MPI_Reduce_scatter_block(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      break;
    case CollectiveKind::reduce:
      MPI_Reduce(in, out, count, MPI_FLOAT, MPI_SUM, collective.root, MPI_COMM_WORLD);
      break;
    case CollectiveKind::all_to_all:
      MPI_Alltoall(in, count, MPI_FLOAT, out, count, MPI_FLOAT, MPI_COMM_WORLD);
      break;
    case CollectiveKind::all_to_all_v: call_mpi_all_to_all_v(workload, in, out); break;
    case kSendRecv:
      MPI_Sendrecv(in, count, MPI_FLOAT, next_in_ring(workload.rank(), workload.ranks()), 0, out, count,
                   MPI_FLOAT, previous_in_ring(workload.rank(), workload.ranks()), 0, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE);
      break;
    default: MPI_Bcast(out, count, MPI_FLOAT, collective.root, MPI_COMM_WORLD);
  }
}

// As a program does that uses the result. A library that leaves it in other caches, or in memory, pays here.
void read_output_after_calls(Contender& contender) {
  contender.call = [call = std::move(contender.call)](const Workload& workload, const std::byte* in,
                                                      std::byte* out, void* stream) {
    call(workload, in, out, stream);
    if (!workload.collective().has_output(workload.rank())) return;
    const auto* const words = reinterpret_cast<const uint32_t*>(out);
    [[maybe_unused]] const volatile uint32_t sum = std::reduce(words, words + workload.output_bytes() / 4);
  };
}

bool run(std::span<char*> arguments) {
  using enum CollectiveKind;
  const bool reads_output = !arguments.empty() && std::string_view(arguments.front()) == "--read-output";
  arguments = arguments.subspan(reads_output);
  Sweep sweep = parse_sweep(arguments, 8, 64 * kMiB);
  if (arguments.size() <= 4) sweep.kinds.insert(sweep.kinds.end(), {broadcast, reduce, all_to_all});
  weft_comm* handle = nullptr;
  check(weft_init_mpi(MPI_COMM_WORLD, nullptr, &handle));
  Communicator comm(handle);
  if (comm.rank() == 0) {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
    int length = 0;
    MPI_Get_library_version(version.data(), &length);
    const std::string_view text = version.data();
    fmt::print("# {}\n", text.substr(0, text.find_first_of(",\n")));
  }

  const std::unique_ptr<Bed> bed = make_host_bed(comm);
  const Contender weft = weft_contender("weft", comm, *bed, sweep.last_bytes, BufferKind::ordinary);
  const auto copy_and_barrier = [&](std::byte* to, const std::byte* from, size_t bytes, void*) {
    std::memcpy(to, from, bytes);
    comm.barrier();
  };
  std::array contenders{weft, weft_contender("weft-alloc", comm, *bed, sweep.last_bytes, BufferKind::alloc),
                        Contender{.name = "mpi",
                                  .in = weft.in,
                                  .out = weft.out,
                                  .capacity = weft.capacity,
                                  .call = call_mpi,
                                  .only_type = DataType::float32},
                        copy_yardstick(weft, copy_and_barrier)};
  if (reads_output) std::ranges::for_each(contenders, read_output_after_calls);
  return compare(comm, *bed, sweep, contenders, host_method);
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int status = weft::bench::run_comparison(argc, argv, weft::bench::run);
  if (status == weft::bench::kComparisonFailed) MPI_Abort(MPI_COMM_WORLD, status);
  MPI_Finalize();
  return status;
}
